"""The C header of a built model."""

from dataclasses import replace
from urllib.parse import quote

from narrowcast.lowering.cpu.host import host_architecture
from narrowcast.runtime.library.cpu_check import required_features
from narrowcast.runtime.library.interface import Status, field_names, has_shape
from narrowcast.runtime.options import Options
from narrowcast.signature import Parameter, Signature

BANNER = "/* Written by narrowcast build."

_FLOATS = {"float32": "float", "float64": "double", "float16": "uint16_t", "bfloat16": "uint16_t"}
_MAX_SHOWN_LENGTH = 120

_MEANINGS = {
    Status.OK: "The results are ready.",
    Status.BAD_ARGUMENT: "A null pointer, a wrong size, or memory that overlaps.",
    Status.TOO_SMALL: "A result of yours lacks the room. Its shape says what it needs.",
    Status.FAILED: "One of the model's own checks failed, or memory ran out.",
    Status.WRONG_CPU: "This CPU lacks instructions that the code needs.",
}

_TEMPLATE = """\
{banner} The CPU must have: {features}.
 *
 * Tensors are dense, in row-major order. A ? is a size that may change from call to call.
 * float16 and bfloat16 are passed as their bits, and a bool is a byte that is 0 or 1.
 */
#ifndef NARROWCAST_{name}_H
#define NARROWCAST_{name}_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

typedef enum {name}_status {{
{statuses}
}} {name}_status;

/* Where there is a `shape`, give all of its sizes. The data is only read. */
typedef struct {name}_inputs {{
{inputs}
}} {name}_inputs;

/* Start with all zeros. Then, for each result, either
 *  - leave it so: a call allocates the memory, and later calls reuse it; or
 *  - set `data` to memory of your own, and `capacity` to the number of elements that it holds.
 * A call sets `shape`. `allocated` is the library's. No result may overlap an input or another.
 */
typedef struct {name}_results {{
{results}
}} {name}_results;

/* Run the model. Threads may call this at the same time, each with results of its own.
 * Unless `message` is null, *message becomes a constant text that gives the cause of a failure,
 * or null after a success. After a failure, the results' data is of no use.
 */
{name}_status {name}_run(const {name}_inputs *inputs, {name}_results *results, \
const char **message);

/* Free what calls have allocated for these results. They can then be used again. */
void {name}_free_results({name}_results *results);

/* Free the scratch memory that is kept between calls. This is safe at any time. */
void {name}_free_scratch(void);

/* Set the most threads that a call may use; 0 is one for each core that the caller may run on.
 * Small work uses one, and so does a model that was built for one. The results are the same.
 */
void {name}_set_threads(int threads);

/* End the worker threads, as unloading the library does. This is safe at any time: a later call
 * starts them again if it needs them.
 */
void {name}_stop_threads(void);

#ifdef __cplusplus
}}
#endif

#endif
"""


def header_text(name: str, signature: Signature, options: Options) -> str:
    statuses = [f"  {name.upper()}_{x.name} = {x.value}" for x in Status]
    commas = [*"," * (len(Status) - 1), ""]
    return _TEMPLATE.format(
        banner=BANNER,
        name=name,
        features=", ".join(required_features(options.cpu)) or host_architecture(),
        statuses="\n".join(
            f"{status}{comma} /* {_MEANINGS[x]} */"
            for x, status, comma in zip(Status, statuses, commas)
        ),
        inputs=_fields("in", signature.arguments),
        results=_fields("out", signature.results),
    )


def _fields(prefix: str, parameters: tuple[Parameter, ...]) -> str:
    lines: list[str] = []
    for name, parameter in zip(field_names(prefix, parameters), parameters):
        element, rank = _c_type(parameter), len(parameter.shape)
        if prefix == "in":
            members, shaped = f"const {element} *data;", has_shape(parameter)
        else:
            members, shaped = f"{element} *data; size_t capacity; void *allocated;", rank > 0
        lines.append(f"  /* {replace(parameter, name=_harmless(parameter.name))} */")
        lines.append(f"  struct {{ {members}{f' int64_t shape[{rank}];' * shaped} }} {name};")
    return "\n".join(lines) or "  char unused; /* C has no empty struct. */"


def _c_type(parameter: Parameter) -> str:
    dtype = parameter.dtype.name
    return "uint8_t" if dtype == "bool" else _FLOATS.get(dtype, f"{dtype}_t")


def _harmless(name: str) -> str:
    """Percent-encoded, so it has no `*` to end a comment, no trigraph and no line break."""
    return quote(name[:_MAX_SHOWN_LENGTH], safe=" /:,()[]", errors="replace")

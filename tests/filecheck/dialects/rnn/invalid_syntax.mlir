// RUN: narrowcast-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{the operand recurrent_weights}}
%y, %h, %c = rnn.layer(%x, %w)

// -----

// expected-error @below {{expected the operand data}}
%y, %h, %c = rnn.layer()

// -----

// expected-error @below {{expected one of bias, lengths, initial_h, initial_c, peepholes, projection}}
%y, %h, %c = rnn.layer(%x, %w, %r, biases = %b)

// -----

// expected-error @below {{expected one of lengths,}}
%y, %h, %c = rnn.layer(%x, %w, %r, bias = %b, bias = %b)

// -----

// expected-error @below {{expected the name of a property}}
%y, %h, %c = rnn.layer(%x, %w, %r) <4>

// -----

// expected-error @below {{the property coupled is given twice}}
%y, %h, %c = rnn.layer(%x, %w, %r) <coupled, coupled>

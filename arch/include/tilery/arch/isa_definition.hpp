// The one definition of the instruction set. The C++ structures, the encoder, the disassembler,
// the SystemVerilog package and the tables in docs/isa.md are all made from these lists.
// A field's slot is its position in its list, so new fields go at the end.
#pragma once

// clang-format off

// The three kinds of word: name, lowest bit, bits, meaning. Bits that no part names must be 0.
#define TILERY_HEADER_PARTS(X) \
  X(opcode,    0,  8,  "Which instruction.") \
  X(operands,  8,  8,  "How many operand words follow.") \
  X(steps,     16, 8,  "How many lane steps follow those; `vector` only.")

#define TILERY_OPERAND_PARTS(X) \
  X(slot,      0,  8,  "Which field it sets. Slots must rise within an instruction.") \
  X(reg,       8,  6,  "A scalar register.") \
  X(constant,  14, 50, "Signed; added to the register.")

#define TILERY_STEP_PARTS(X) \
  X(op,        0,  8,  "A lane operation.") \
  X(dst,       8,  4,  "The lane register written.") \
  X(a,         12, 5,  "A lane register, or 16 for the immediate.") \
  X(b,         17, 5,  "Likewise.") \
  X(c,         22, 5,  "Likewise.") \
  X(immediate, 32, 32, "A constant's bits.")

// name, code, fields, effect
#define TILERY_OPCODES(X) \
  X(halt,   0x01, None,   "Waits for this core's engines to finish, then stops the core.") \
  X(scalar, 0x02, Scalar, "`r[dst] = op(a, b) + c`, in 64 bits, wrapping.") \
  X(read,   0x03, Read,   "Loads a scalar register from memory. The sequencer waits for the value.") \
  X(loop,   0x04, Loop,   "Runs the following `length` words `count` times. A count of 0 or less skips them, which makes it a predicate too.") \
  X(end,    0x05, End,    "The last instruction of a loop's body. Runs in every iteration, the last included.") \
  X(sync,   0x10, Sync,   "Waits and signals in one engine's order, after that engine's earlier instructions have finished.") \
  X(mark,   0x11, Mark,   "Once the load engine's earlier instructions have finished, writes every counter to the launch's profile.") \
  X(load,   0x20, Copy,   "Copies a tile from global memory to the scratchpad, on the load engine.") \
  X(store,  0x21, Copy,   "Copies a tile from the scratchpad to global memory or to other cores' scratchpads, on the store engine.") \
  X(matmul, 0x30, Matmul, "`out[m, n] (+)= sum over k of a[m, k] * b[k, n]`, on the matrix engine.") \
  X(vector, 0x40, Vector, "Runs the lane program that follows its operands at every point of a tile, on the vector engine.")

// ONE(name, bits, sign, default, meaning) and MANY(name, count, bits, sign, default, meaning),
// where sign is U or S. A value outside its field's range faults.

#define TILERY_SEMAPHORE_FIELDS(ONE) \
  ONE(wait,   32, U, 0, "A bit for each semaphore. Starts once all are above 0, and takes 1 from each.") \
  ONE(signal, 32, U, 0, "A bit for each semaphore. Adds 1 to each once every effect is visible.")

#define TILERY_NONE_FIELDS(ONE, MANY)

#define TILERY_SCALAR_FIELDS(ONE, MANY) \
  ONE(op,  4,  U, 0, "A scalar operation.") \
  ONE(dst, 6,  U, 0, "Number of the register to write. `r0` stays 0.") \
  ONE(a,   64, S, 0, "First operand.") \
  ONE(b,   64, S, 0, "Second operand.") \
  ONE(c,   64, S, 0, "Added to the result.")

#define TILERY_READ_FIELDS(ONE, MANY) \
  ONE(wait,    32, U, 0, "As on the engines, but the sequencer itself waits.") \
  ONE(dst,     6,  U, 0, "Number of the register to write.") \
  ONE(address, 49, U, 0, "Global address, a multiple of `bytes`.") \
  ONE(bytes,   4,  U, 8, "4 (sign-extended) or 8.")

#define TILERY_LOOP_FIELDS(ONE, MANY) \
  ONE(count,  40, S, 1, "Iterations.") \
  ONE(length, 24, U, 0, "Words in the body, its `end` included.")

#define TILERY_END_FIELDS(ONE, MANY) \
  MANY(step, 16, 64, S, 0, "In order, each operand's value is written back to its register: `r5+64` steps `r5` by 64.")

#define TILERY_SYNC_FIELDS(ONE, MANY) \
  TILERY_SEMAPHORE_FIELDS(ONE) \
  ONE(engine, 2,  U, 0, "The engine whose queue it joins.") \
  ONE(take,   16, U, 1, "How much to wait for and take from each `wait` semaphore.") \
  ONE(give,   16, U, 1, "How much to add to each `signal` semaphore.") \
  ONE(scope,  2,  U, 0, "Whose semaphores `signal` names.") \
  ONE(core,   10, U, 0, "The receiver for scope `one`, or the first for `group`.") \
  ONE(chip,   7,  U, 0, "The receiver's chip: 0 for this one, and 1, 2, 3, 4, ... for those +1, -1, +2, -2, ... from it. With scope `self` and another chip, `wait` and `signal` name link semaphores.") \
  ONE(last_core,   10, U, 0, "For scope `group`: the receivers go on from `core` up to this one at most.") \
  ONE(core_stride, 10, U, 1, "For scope `group`: from one receiver's number to the next. Not 0.")

#define TILERY_MARK_FIELDS(ONE, MANY) \
  ONE(slot, 24, U, 0, "Which record of the profile to write. One past its capacity is dropped.")

#define TILERY_COPY_FIELDS(ONE, MANY) \
  TILERY_SEMAPHORE_FIELDS(ONE) \
  ONE(type,               4,  U, 0,          "Element type. Bytes are copied unchanged.") \
  ONE(global,             50, S, 0,          "Global address of element (0, ..., 0), even if that one is filled.") \
  ONE(local,              31, U, 0,          "Scratchpad address of element (0, ..., 0).") \
  MANY(size,           5, 28, U, 1,          "Elements along each dimension; 0 is the innermost. A size of 0 copies nothing.") \
  MANY(global_stride,  5, 40, S, 0,          "In elements.") \
  MANY(local_stride,   5, 28, U, 0,          "In elements.") \
  MANY(begin,          5, 40, S, 0,          "An element before `begin` in any dimension is outside: a load writes `fill`, a store skips it.") \
  MANY(end,            5, 40, S, 0xfffffff,  "So is an element at or past `end`.") \
  ONE(fill,               32, U, 0,          "The bits of an outside element.") \
  ONE(indexed,            1,  U, 0,          "Dimension 4 is indexed: its global position is `indices[i]`, not `i`. Starts only after the engine's earlier instructions have finished.") \
  ONE(indices,            31, U, 0,          "Scratchpad address of `size4` int32 indices.") \
  ONE(index_limit,        31, U, 0,          "An index below 0, or at or past this, faults.") \
  ONE(add,                1,  U, 0,          "Stores of fp32 or int32 only: adds to memory, in the order of the elements.") \
  ONE(core,               10, U, 0,          "Of a store to other cores' scratchpads: the first receiver.") \
  ONE(last_core,          10, U, 0,          "Further receivers follow, up to this one at most.") \
  ONE(core_stride,        10, U, 1,          "From one receiver's number to the next. Not 0.")

#define TILERY_MATMUL_FIELDS(ONE, MANY) \
  TILERY_SEMAPHORE_FIELDS(ONE) \
  ONE(type,             4,  U, 0, "Type of `a` and `b`. `out` is int32 for int8, otherwise fp32.") \
  ONE(a,                31, U, 0, "Scratchpad address of the streamed operand.") \
  ONE(b,                31, U, 0, "Scratchpad address of the stationary operand.") \
  ONE(out,              31, U, 0, "Accumulator address.") \
  ONE(accumulate,       40, U, 0, "If 0, the first pass overwrites `out`; otherwise it adds, as later passes do.") \
  ONE(n,                28, U, 1, "Columns, consecutive in `b` and in `out`.") \
  MANY(m,            3, 28, U, 1, "Rows, as a nest of three counts; 0 is the innermost.") \
  MANY(k,            3, 28, U, 1, "Depth, likewise. Each run of `k0` is cut into passes of the array's depth.") \
  MANY(a_m_stride,   3, 28, U, 0, "In elements, as are all strides.") \
  MANY(a_k_stride,   3, 28, U, 1, "`a_k_stride0` must be 1.") \
  MANY(b_k_stride,   3, 28, U, 0, "Between rows of `b`.") \
  MANY(out_m_stride, 3, 28, U, 0, "Between rows of `out`. Rows must not overlap.") \
  ONE(batch,            28, U, 1, "Independent products, one after another.") \
  ONE(a_batch_stride,   28, U, 0, "Between products.") \
  ONE(b_batch_stride,   28, U, 0, "Between products.") \
  ONE(out_batch_stride, 28, U, 0, "Between products. Products must not overlap.") \
  ONE(a_scales,         31, U, 0, "Of an fp4 type: scratchpad address of the scales of `a`.") \
  ONE(b_scales,         31, U, 0, "Likewise, of `b`.")

#define TILERY_VECTOR_FIELDS(ONE, MANY) \
  TILERY_SEMAPHORE_FIELDS(ONE) \
  MANY(size,       5,  28, U, 1, "Points along each dimension: 0 is columns, 1 is rows. A size of 0 does nothing.") \
  ONE(fold,            4,  U, 0, "A beat covers `2^fold` rows of `lanes / 2^fold` columns.") \
  ONE(reduce,          3,  U, 0, "A reduction, or `none`.") \
  ONE(depth,           2,  U, 0, "How many dimensions are reduced, counting up from dimension 2.") \
  ONE(across,          1,  U, 0, "Dimension 0 is reduced too.") \
  ONE(accumulate,      40, U, 0, "If not 0, a reduction's result is combined with what `out` holds.") \
  ONE(out,             31, U, 0, "Scratchpad address of the result.") \
  ONE(out_type,        4,  U, 0, "Element type of the result.") \
  MANY(out_stride, 5,  28, U, 0, "In elements; ignored along reduced dimensions.") \
  ONE(inputs,          3,  U, 0, "How many inputs, at most 6. Input `i` arrives in lane register `v<i>`.") \
  MANY(in,         6,  32, S, 0, "Scratchpad or accumulator address of each input.") \
  MANY(in_type,    6,  4,  U, 0, "Element type of each input.") \
  MANY(in_stride,  30, 32, S, 0, "In elements. Entry `5 * i + d` is input `i` along dimension `d`.")

// name, code, meaning
#define TILERY_SCALAR_OPS(X) \
  X(add, 0, "a + b") \
  X(sub, 1, "a - b") \
  X(mul, 2, "a * b") \
  X(min, 3, "the lesser") \
  X(max, 4, "the greater") \
  X(less, 5, "1 if a < b, else 0") \
  X(equal, 6, "1 if a = b, else 0") \
  X(bit_and, 7, "a & b") \
  X(bit_or, 8, "a or b, bit by bit") \
  X(shift_right, 9, "a >> (b & 63), keeping the sign")

#define TILERY_ENGINES(X) \
  X(load, 0, "global memory to scratchpad") \
  X(store, 1, "scratchpad to global memory, or to other cores") \
  X(matrix, 2, "the systolic arrays") \
  X(vector, 3, "the lanes")

#define TILERY_SCOPES(X) \
  X(self, 0, "this core's") \
  X(one, 1, "those of `core`, across the network") \
  X(all, 2, "every core's, this one included, across the network") \
  X(group, 3, "those of `core` to `last_core`, on this chip, as one multicast")

#define TILERY_REDUCTIONS(X) \
  X(none, 0, "every point is written") \
  X(fadd, 1, "starts from +0") \
  X(fmax, 2, "starts from minus infinity") \
  X(fmin, 3, "starts from infinity") \
  X(iadd, 4, "starts from 0; wraps") \
  X(imax, 5, "starts from the least int32") \
  X(imin, 6, "starts from the greatest int32") \
  X(iadd_checked, 7, "starts from 0; faults on overflow")

// name, code, operands, cycles for each beat, meaning
#define TILERY_LANE_OPS(X) \
  X(mov,          0,  1, 1, "a") \
  X(select,       1,  3, 1, "b if a is not 0, else c") \
  X(fadd,         2,  2, 1, "a + b") \
  X(fsub,         3,  2, 1, "a - b") \
  X(fmul,         4,  2, 1, "a * b") \
  X(fma,          5,  3, 1, "a * b + c, rounded once") \
  X(fmin,         6,  2, 1, "the lesser; NaN if either is; -0 is below +0") \
  X(fmax,         7,  2, 1, "the greater; NaN if either is; -0 is below +0") \
  X(feq,          8,  2, 1, "1 if a = b, else 0") \
  X(flt,          9,  2, 1, "1 if a < b, else 0") \
  X(fle,          10, 2, 1, "1 if a <= b, else 0") \
  X(floor,        11, 1, 1, "rounds down to a whole number") \
  X(round,        12, 1, 1, "rounds to the nearest whole number, ties to even") \
  X(exp2,         13, 1, 3, "2 to the power a, from a table") \
  X(log2,         14, 1, 5, "logarithm to base 2, from a table") \
  X(recip,        15, 1, 3, "1 / a, from a table") \
  X(rsqrt,        16, 1, 4, "1 / sqrt(a), from a table") \
  X(to_float,     17, 1, 1, "int32 to fp32, ties to even") \
  X(to_int,       18, 1, 1, "fp32 to int32, towards zero; saturates; NaN gives 0") \
  X(round_bf16,   19, 1, 1, "the nearest bf16, as fp32") \
  X(round_fp16,   20, 1, 1, "the nearest fp16, as fp32") \
  X(iadd,         21, 2, 1, "a + b, wrapping") \
  X(isub,         22, 2, 1, "a - b, wrapping") \
  X(imul,         23, 2, 1, "a * b, wrapping") \
  X(iadd_checked, 24, 2, 1, "a + b; faults on overflow") \
  X(isub_checked, 25, 2, 1, "a - b; faults on overflow") \
  X(imul_checked, 26, 2, 1, "a * b; faults on overflow") \
  X(mul_high,     27, 2, 1, "the upper half of the unsigned product") \
  X(idiv,         28, 2, 16, "a / b, towards zero, wrapping; faults if b is 0") \
  X(irem,         29, 2, 16, "the remainder of idiv, with the sign of a; faults if b is 0") \
  X(imin,         30, 2, 1, "the lesser") \
  X(imax,         31, 2, 1, "the greater") \
  X(ieq,          32, 2, 1, "1 if a = b, else 0") \
  X(ilt,          33, 2, 1, "1 if a < b, else 0") \
  X(ile,          34, 2, 1, "1 if a <= b, else 0") \
  X(bit_and,      35, 2, 1, "a and b, bit by bit") \
  X(bit_or,       36, 2, 1, "a or b, bit by bit") \
  X(bit_xor,      37, 2, 1, "a exclusive-or b, bit by bit") \
  X(shl,          38, 2, 1, "a << b; 0 if b is outside 0 to 31") \
  X(shr,          39, 2, 1, "a >> b, filling with 0; 0 if b is outside 0 to 31") \
  X(sar,          40, 2, 1, "a >> b, filling with the sign; as 31 if b is outside 0 to 31") \
  X(round_fp8,    41, 1, 1, "the nearest E4M3, as fp32; at most 448 in magnitude") \
  X(round_fp8_e5m2, 42, 1, 1, "the nearest E5M2, as fp32") \
  X(from_fp4,     43, 1, 1, "the E2M1 in the low four bits of a, as fp32") \
  X(to_fp4,       44, 1, 1, "the code of the nearest E2M1, which is at most 6 in magnitude; NaN gives -0")

// clang-format on

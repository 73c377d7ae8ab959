// The lanes' fp32 addition, which keeps subnormals, as two functions of a cycle each. A difference
// of near neighbours is exact but may need a long shift, and any other sum needs aligning and
// rounding, so each kind has a path of its own.
package tilery_float_sum_pkg;
  import tilery_float_pkg::*;

  // The exponent field, but 1 for a subnormal.
  function automatic logic [7:0] fp_binade(logic [7:0] field);
    return field | 8'(field == '0);
  endfunction

  function automatic logic [23:0] fp_significand(logic [30:0] magnitude);
    return {magnitude[30:23] != '0, magnitude[22:0]};
  endfunction

  // Gives 0 for 0.
  function automatic logic [4:0] fp_leading_zeros(logic [31:0] bits);
    logic [31:0] below = bits >> 1;
    logic [31:0] first;
    for (int i = 0; i < 5; i++) below |= below >> (1 << i);
    first = bits & ~below;
    return {
      |(first & 32'h0000_ffff),
      |(first & 32'h00ff_00ff),
      |(first & 32'h0f0f_0f0f),
      |(first & 32'h3333_3333),
      |(first & 32'h5555_5555)
    };
  endfunction

  typedef struct packed {
    logic [24:0] plus_one;
    logic [24:0] plain;
  } fp_sums_t;

  // `a + b` and `a + b + 1`, from one Kogge-Stone tree.
  function automatic fp_sums_t fp_both_sums(logic [23:0] a, logic [23:0] b);
    logic [23:0] makes = a & b;
    logic [23:0] passes = a | b;
    for (int i = 0; i < 5; i++) begin
      makes |= passes & (makes << (1 << i));
      passes &= ~(~passes << (1 << i));
    end
    return {{1'b0, a ^ b} ^ {makes | passes, 1'b1}, {1'b0, a ^ b} ^ {makes, 1'b0}};
  endfunction

  // `bits >> distance`, with the lowest bit set if any was lost.
  function automatic logic [26:0] fp_align(logic [26:0] bits, logic [7:0] distance);
    logic [26:0] lost = ~({27{1'b1}} << distance[4:0]);
    if (distance[7:5] != '0) return 27'(bits != '0);
    return bits >> distance[4:0] | 27'((bits & lost) != '0);
  endfunction

  // An addition after its first cycle.
  typedef struct packed {
    logic is_nan;
    logic is_infinite;
    logic is_near;
    logic subtracts;
    logic sign;
    logic [7:0] far_binade;
    logic [24:0] major;
    logic [26:0] minor;
    logic [7:0] near_binade;
    logic [23:0] difference;
  } fp_addends_t;

  // The magnitude of a sum, or of a difference that loses at most one leading bit. A difference
  // comes doubled, so that both have their leading bit in one of the same two places.
  function automatic logic [30:0] fp_far_sum(logic [24:0] major, logic [26:0] minor,
                                             logic [7:0] binade, logic subtracts);
    logic [7:0] lower = subtracts ? binade - 8'd1 : binade;
    logic [7:0] upper = subtracts ? binade : binade + 8'd1;
    logic [24:0] addend = minor[26:2] ^ {25{subtracts}};
    logic guard = minor[1] ^ (subtracts && minor[0]);
    logic carry = subtracts && minor[1:0] == '0;
    // Half adders set the lowest bit apart, so that rounding in either place adds at most 1 to the
    // rest.
    logic [24:0] odd = major ^ addend;
    fp_sums_t sums = fp_both_sums(odd[24:1], major[23:0] & addend[23:0]);
    logic [23:0] low = sums.plain[23:0];
    logic [23:0] high = sums.plus_one[23:0];
    logic long_rises = carry ? odd[0] || low[0] : odd[0] && (guard || minor[0] || low[0]);
    logic short_rises = carry || (guard && (minor[0] || odd[0]));
    logic [22:0] long_fraction = long_rises ? high[22:0] : low[22:0];
    logic [23:0] short_bits = short_rises && odd[0] ? high : low;
    logic unused_carries = sums.plain[24] ^ sums.plus_one[24];
    if (low[23]) return {upper, !subtracts && binade == 8'd254 ? 23'b0 : long_fraction};
    return {
      short_bits[23] ? upper : short_bits[22] ? lower : 8'b0, short_bits[21:0], odd[0] ^ short_rises
    };
  endfunction

  // The magnitude of an exact `difference`, whose bit 23 is the leading bit of `binade`.
  function automatic logic [30:0] fp_near_sum(logic [23:0] difference, logic [7:0] binade);
    logic [31:0] limit = binade[7:5] == '0 ? 32'({1'b1, 32'b0} >> binade[4:0]) : '0;
    logic [4:0] zeros = fp_leading_zeros({difference, 8'b0} | limit);
    logic [23:0] bits = difference << zeros;
    logic is_normal = bits[23];
    return {is_normal ? binade - 8'(zeros) : 8'b0, bits[22:0]};
  endfunction

  function automatic void fp_begin_sum(logic [31:0] a, logic [31:0] b, output fp_addends_t out);
    /*verilator no_inline_task*/
    logic subtracts = a[31] ^ b[31];
    logic [7:0] a_binade = fp_binade(a[30:23]);
    logic [7:0] b_binade = fp_binade(b[30:23]);
    logic [23:0] x = fp_significand(a[30:0]);
    logic [23:0] y = fp_significand(b[30:0]);
    fp_sums_t level = fp_both_sums(x, ~y);
    // Twice a normal significand less the other. Without a carry, it fits in 24 bits.
    fp_sums_t a_over = fp_both_sums({a[22:0], 1'b0}, ~y);
    fp_sums_t b_over = fp_both_sums({b[22:0], 1'b0}, ~x);
    logic is_level = a_binade == b_binade;
    logic a_is_next = a_binade == b_binade + 8'd1;
    logic b_is_next = b_binade == a_binade + 8'd1;
    logic [26:0] wide_x = 27'({x, 2'b0}) << subtracts;
    logic [26:0] wide_y = 27'({y, 2'b0}) << subtracts;
    logic swaps = a[30:23] < b[30:23];
    logic unused_sums = ^{a_over.plain, b_over.plain, level.plus_one[24]};
    out.is_nan = a[30:0] > FpInfinity || b[30:0] > FpInfinity
        || (a[30:23] == '1 && b[30:23] == '1 && subtracts);
    out.is_infinite = a[30:23] == '1 || b[30:23] == '1;
    out.is_near = is_level || (a_is_next && !a_over.plus_one[24])
        || (b_is_next && !b_over.plus_one[24]);
    out.subtracts = subtracts;
    out.sign = a[30:0] == b[30:0] ? a[31] & b[31] : a[30:0] < b[30:0] ? b[31] : a[31];
    out.far_binade = swaps ? b_binade : a_binade;
    out.major = swaps ? wide_y[26:2] : wide_x[26:2];
    out.minor = swaps ? fp_align(wide_x, b_binade - a_binade) : fp_align(wide_y, a_binade - b_binade);
    out.near_binade = swaps ? a_binade : b_binade;
    if (is_level) out.difference = level.plain[24] ? level.plus_one[23:0] : ~level.plain[23:0];
    else out.difference = swaps ? b_over.plus_one[23:0] : a_over.plus_one[23:0];
  endfunction

  function automatic logic [31:0] fp_end_sum(fp_addends_t in);
    /*verilator no_inline_task*/
    if (in.is_nan) return FpNan;
    if (in.is_infinite) return {in.sign, FpInfinity};
    if (in.subtracts && in.is_near) return {in.sign, fp_near_sum(in.difference, in.near_binade)};
    return {in.sign, fp_far_sum(in.major, in.minor, in.far_binade, in.subtracts)};
  endfunction

endpackage

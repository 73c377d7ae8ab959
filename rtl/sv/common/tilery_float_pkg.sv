// fp32 arithmetic by the rules of docs/arithmetic.md: to nearest even, subnormals as zero, one NaN.
package tilery_float_pkg;

  localparam logic [31:0] FpNan = 32'h7fc0_0000;
  localparam logic [30:0] FpInfinity = 31'h7f80_0000;

  // An exact addend. Unless a flag is set, bit 47 or 46 of `significand` is set, and bit 47 is
  // worth 2 ** (exponent - 127). `nan` overrides `infinite`, which overrides `zero`.
  typedef struct packed {
    logic nan;
    logic infinite;
    logic zero;
    logic sign;
    logic signed [9:0] exponent;
    logic [47:0] significand;
  } fp_term_t;

  // The product of `a` and `b`, given that of their significands.
  function automatic fp_term_t fp_product(logic [31:0] a, logic [31:0] b, logic [47:0] significand);
    logic infinite = a[30:23] == '1 || b[30:23] == '1;
    logic zero = a[30:23] == '0 || b[30:23] == '0;
    logic nan = a[30:0] > FpInfinity || b[30:0] > FpInfinity || (infinite && zero);
    logic [9:0] exponent = 10'(a[30:23]) + 10'(b[30:23]) - 10'd126;
    return {nan, infinite, zero, a[31] ^ b[31], exponent, significand};
  endfunction

  // Normalises and rounds a `magnitude` other than 0, whose bit 50 is worth 2 ** (exponent - 127).
  function automatic logic [30:0] fp_normalise(logic signed [9:0] exponent, logic [50:0] magnitude);
    logic [50:0] bits = magnitude;
    logic [5:0] zeros = '0;
    logic [32:0] rounded;
    for (int i = 5; i >= 0; i--) begin
      zeros = {zeros[4:0], bits >> (51 - (1 << i)) == '0};
      bits  = bits << (6'(zeros[0]) << i);
    end
    rounded = {exponent - 10'(zeros), bits[49:27]} + {32'b0, bits[26] & (|{bits[27], bits[25:0]})};
    if (rounded[32] || rounded[31:23] == '0) return '0;
    return rounded[31:0] >= 32'(FpInfinity) ? FpInfinity : rounded[30:0];
  endfunction

  // `term + c`, rounded once. `narrow` promises that the significand's low 24 bits are 0, and as a
  // constant it halves the adder.
  function automatic logic [31:0] fp_accumulate(fp_term_t term, logic [31:0] c, logic narrow);
    logic [49:0] sticky = narrow ? 50'd1 << 22 : 50'd1;
    logic [49:0] kept = ~(sticky - 50'd1);
    logic c_zero = c[30:23] == '0;
    logic [49:0] x = {term.significand, 2'b0};
    logic [49:0] y = c_zero ? '0 : {1'b1, c[22:0], 26'b0};
    logic [9:0] gap = term.exponent - 10'(c[30:23]);
    logic swap = gap[9] & ~c_zero;
    logic [9:0] distance = swap ? -gap : gap;
    logic [5:0] shift = distance[5:0] | {6{|distance[9:6]}};
    logic [49:0] major = swap ? y : x;
    logic [49:0] minor = swap ? x : y;
    logic [49:0] aligned = (minor >> shift) & kept | (|(minor & ~(kept << shift)) ? sticky : '0);
    logic subtract = term.sign ^ c[31];
    logic [51:0] sum = 52'(major) + (subtract ? -52'(aligned) : 52'(aligned));

    if (term.nan || c[30:0] > FpInfinity) return FpNan;
    if (term.infinite) return c[30:23] == '1 && subtract ? FpNan : {term.sign, FpInfinity};
    if (term.zero && c_zero) return {term.sign & c[31], 31'b0};
    if (term.zero || c[30:23] == '1) return c;
    if (sum == '0) return '0;
    return {
      (swap ? c[31] : term.sign) ^ sum[51],
      fp_normalise((swap ? 10'(c[30:23]) : term.exponent) + 10'd1, sum[51] ? -sum[50:0] : sum[50:0])
    };
  endfunction

  function automatic logic [31:0] fp_add(logic [31:0] a, logic [31:0] b);
    /*verilator no_inline_task*/
    logic [2:0] flags = {a[30:0] > FpInfinity, a[30:23] == '1, a[30:23] == '0};
    return fp_accumulate({flags, a[31], 10'(a[30:23]), 1'b1, a[22:0], 24'b0}, b, 1'b1);
  endfunction

  function automatic logic [31:0] fp_from_fp16(logic [15:0] a);
    /*verilator no_inline_task*/
    logic [10:0] bits = {1'b0, a[9:0]};
    logic [3:0] zeros = '0;
    if (a[14:10] == '1) return a[9:0] == '0 ? {a[15], FpInfinity} : FpNan;
    if (a[14:10] != '0) return {a[15], 8'(a[14:10]) + 8'd112, a[9:0], 13'b0};
    for (int i = 3; i >= 0; i--) begin
      zeros = {zeros[2:0], bits >> (11 - (1 << i)) == '0};
      bits  = bits << (4'(zeros[0]) << i);
    end
    return {a[15], bits[10] ? 8'd113 - 8'(zeros) : 8'd0, bits[9:0], 13'b0};
  endfunction

endpackage

// fp32's special values, and the narrow floats as fp32, by the rules of docs/arithmetic.md.
package tilery_float_pkg;

  localparam logic [31:0] FpNan = 32'h7fc0_0000;
  localparam logic [30:0] FpInfinity = 31'h7f80_0000;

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

  // E5M2, or else E4M3.
  function automatic logic [31:0] fp_from_fp8(logic [7:0] a, logic e5m2);
    /*verilator no_inline_task*/
    logic [4:0] field = e5m2 ? a[6:2] : {1'b0, a[6:3]};
    logic [2:0] fraction = e5m2 ? {a[1:0], 1'b0} : a[2:0];
    logic [7:0] rebias = e5m2 ? 8'd112 : 8'd120;
    if (e5m2 && field == '1) return fraction == '0 ? {a[7], FpInfinity} : FpNan;
    if (a[6:0] == '1) return FpNan;
    if (field != '0) return {a[7], rebias + 8'(field), fraction, 20'b0};
    if (fraction[2]) return {a[7], rebias, fraction[1:0], 21'b0};
    if (fraction[1]) return {a[7], rebias - 8'd1, fraction[0], 22'b0};
    return {a[7], fraction[0] ? rebias - 8'd2 : 8'd0, 23'b0};
  endfunction

endpackage

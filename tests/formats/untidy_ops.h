/* Made-up operators, written in every way that real headers are. 自定义算子
REG_OP(InAComment)
*/
#ifndef UNTIDY_OPS_H_
#define UNTIDY_OPS_H_
#include "graph/operator_reg.h"
#define DECLARE(x) \
    REG_OP(x)

namespace ge {
// It's not here either: REG_OP(InALineComment)
REG_OP(Blend)
    .INPUT(x, "T")  // the first (of several
    .OPTIONAL_INPUT(weight, "T")
    .DYNAMIC_INPUT(rest, TensorType::RealNumberType())
    .INPUT(index, TensorType({IndexNumberType}))
    .OUTPUT(y, "T")
    .DYNAMIC_OUTPUT(parts, TensorType({DT_FLOAT16, /* and */ \
                                       DT_FLOAT}))
    .REQUIRED_ATTR(count, Int)
    .ATTR(epsilon, Float, 1e-5f)
    .ATTR(gain, Float, -2)
    .ATTR(mask, Int, 0xFF)
    .ATTR(mode, String, "a//b, \")")
    .ATTR(exact, Bool, true)
    .ATTR(legacy, Bool, 0)
    .ATTR(axes, ListInt, {-1, 2,})
    .ATTR(none, ListInt, {})
    .ATTR(pads, ListListInt, {{1, 2}, {}})
    .ATTR(scales, ListFloat, ListFloat({.5}))
    .ATTR(dtype, Type, ge::DT_INT64)
    .ATTR(dst_type, Int, DT_INT32)
    .ATTR(table, Tensor, Tensor())
    .DATATYPE(T, TensorType({DT_FLOAT16, DT_FLOAT}))
    .OP_END_FACTORY_REG(Blend)

REG_OP( Tally )
    . INPUT (x, OrderedTensorType({DA_INT8, DT_FLOAT32, DT_QINT8, DT_INT8}))
    .OUTPUT(y, TensorType::ALL())
    .OP_END_FACTORY_REG(Taly);
}  // namespace ge
#endif

#ifndef SOFTCAP_H
#define SOFTCAP_H

#include "graph/operator_reg.h"

namespace ge {
/**
 * @brief Squeezes x + bias into (-cap, cap), and leaves small values almost as they are.
 */
REG_OP(SoftCap)
    .INPUT(x, TensorType({DT_FLOAT16, DT_FLOAT}))
    .OPTIONAL_INPUT(bias, TensorType({DT_FLOAT16, DT_FLOAT}))
    .OUTPUT(y, TensorType({DT_FLOAT16, DT_FLOAT}))
    .ATTR(cap, Float, 30.0)
    .OP_END_FACTORY_REG(SoftCap)
}  // namespace ge

#endif

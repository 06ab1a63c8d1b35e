"""The engine's ops that a trace for many sizes may use, by the names that their errors give.

Each of these ops derives its result's lengths from its operands' by sums, products and rounded
quotients, and reports any other dependence on a length to `graph/size_log.h`. Any other op, such as
a quantile, a resize or a Fourier transform, needs a trace for each size.
"""

_ELEMENTWISE = """
    add arctan2 bitwise_and bitwise_or bitwise_xor clip copysign divide divide_no_nan equal
    float_power floor_divide fmax fmin fmod gammainc greater greater_equal heaviside hypot invert
    isclose ldexp left_shift less less_equal logaddexp logaddexp2 logical_and logical_or logical_xor
    maximum minimum multiply nan_to_num negative nextafter not_equal polygamma power remainder
    right_shift select sign subtract where
"""
_ARRANGING = """
    arange broadcast_to column_stack concatenate dstack expand_dims eye flip fliplr flipud full
    full_like hstack linspace meshgrid moveaxis ones pad repeat reshape rot90 split squeeze stack
    swapaxes tile transpose tri tril triu unstack vstack zeros
"""
_INDEXING = """
    bincount getitem one_hot scatter scatter_update segment_max segment_min segment_prod segment_sum
    slice slice_update take take_along_axis
"""
_REDUCING = """
    all any argmax argmin argsort count_nonzero cumprod cumsum dot einsum logsumexp matmul max mean
    min prod ptp sort std sum top_k var
"""
_NETWORKS = """
    average_pool batch_normalization binary_crossentropy categorical_crossentropy conv
    conv_transpose depthwise_conv dot_product_attention glu log_softmax max_pool moments rnn
    separable_conv softmax sparse_categorical_crossentropy
"""
_CONTROL = "fori_loop switch"
_RANDOM = "bernoulli bits categorical dropout fold_in normal randint truncated_normal uniform"
_EXACT_CAST = "an integer does not fit the narrower dtype that it is converted to"

_NAMES = f"{_ELEMENTWISE} {_ARRANGING} {_INDEXING} {_REDUCING} {_NETWORKS} {_CONTROL} {_RANDOM}"
REGULAR_OPS = frozenset([*_NAMES.split(), _EXACT_CAST])

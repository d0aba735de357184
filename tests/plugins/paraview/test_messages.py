import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from volseg_plugins.paraview.messages import receive, send

ARRAYS = arrays.arrays(
    arrays.integer_dtypes() | arrays.floating_dtypes(), arrays.array_shapes(min_side=0, max_dims=4, max_side=4)
)


@given(st.text(), ARRAYS, ARRAYS, st.data())
def test_a_message_arrives_whole_or_not_at_all(text, first, second, data):
    stream = io.BytesIO()
    send(stream, {"inner": {"first": first.T}, "text": text, "second": [second[::-1]]})
    message = receive(io.BytesIO(stream.getvalue()))
    assert message["text"] == text
    np.testing.assert_array_equal(message["inner"]["first"], first.T, strict=True)
    np.testing.assert_array_equal(message["second"][0], second[::-1], strict=True)
    with pytest.raises(EOFError):
        receive(io.BytesIO(stream.getvalue()[: data.draw(st.integers(0, stream.tell() - 1))]))

"""The signatures of operators that only ONNX Runtime defines. A test holds them against its own list."""

from __future__ import annotations

import functools

from onnx.defs import OpSchema

from circlecheck.oracle.dialects.onnx.signatures import schema_of

_FLOATS = "float|float16|double"
_NARROW = "float|float16|bfloat16"
_ALL_FLOATS = f"{_FLOATS}|bfloat16"
_BYTES = "int8|uint8"
_WINDOW = "auto_pad='NOTSET' pads:ints strides:ints"
_CONVOLUTION = f"{_WINDOW} dilations:ints kernel_shape:ints group=1"
_UNARY = "X:T X_scale:float X_zero_point?:T Y_scale:float Y_zero_point?:T -> Y:T"
_BINARY = (
    "A:T A_scale:float A_zero_point?:T B:T B_scale:float B_zero_point?:T C_scale:float C_zero_point?:T -> C:T"
)
_SKIP_RESULTS = "output:T mean?:U inv_std_var?:U input_skip_bias_sum?:T"
_HEADS = "num_heads:int! scale:float mask_filter_value:float unidirectional=0"

#: In the standard domain, where ONNX has dropped them or never had them.
_STANDARD = {
    "Affine": f"X:T -> Y:T; alpha=1.0 beta=0.0; T={_FLOATS}",
    "Crop": f"input:T -> output:T; border:ints scale:ints; T={_FLOATS}",
    "ImageScaler": f"input:T -> output:T; scale=1.0 bias:floats; T={_FLOATS}",
    "SimplifiedLayerNormalization": f"""X:T scale:V -> Y:V inv_std_var?:U; axis=-1 epsilon=1e-5 stash_type=1;
        T={_ALL_FLOATS} V={_ALL_FLOATS} U=float|double""",
}
#: The last opset that has each of those that were dropped.
LAST_OPSETS = dict.fromkeys(("onnx.Affine", "onnx.Crop", "onnx.ImageScaler"), 9)

_MICROSOFT = {
    "BiasGelu": f"A:T B:T -> C:T;; T={_ALL_FLOATS}",
    "FastGelu": f"X:T bias?:T -> Y:T;; T={_ALL_FLOATS}",
    "Gelu": f"X:T -> Y:T;; T={_ALL_FLOATS}",
    "QuickGelu": f"X:T -> Y:T; alpha=1.702; T={_ALL_FLOATS}",
    "SkipLayerNormalization": f"""input:T skip:T gamma:T beta?:T bias?:T -> {_SKIP_RESULTS}; epsilon=1e-12;
        T={_NARROW} U=float""",
    "SkipSimplifiedLayerNormalization": f"""input:T skip:T gamma:T bias?:T -> {_SKIP_RESULTS}; epsilon=1e-12;
        T={_NARROW} U=float""",
    "FusedConv": f"""X:T W:T B?:T Z?:T -> Y:T; {_CONVOLUTION} activation:string activation_params:floats;
        T={_FLOATS}""",
    "FusedGemm": f"""A:T B:T C?:T -> Y:T; alpha=1.0 beta=1.0 transA=0 transB=0 activation:string
        activation_alpha:float activation_beta:float activation_gamma:float;
        T={_FLOATS}|uint32|uint64|int32|int64""",
    "FusedMatMul": f"""A:T B:T -> Y:T; alpha=1.0 transA=0 transB=0 transBatchA=0 transBatchB=0;
        T={_ALL_FLOATS}""",
    "QuantizeLinear": f"""x:T1 y_scale:T1 y_zero_point?:T2 -> y:T2; axis:int;
        T1=float|float16 T2={_BYTES}|int16|uint16|int4|uint4""",
    "DequantizeLinear": f"""x:T1 x_scale:T2 x_zero_point?:T1 -> y:T2; axis:int;
        T1={_BYTES}|int16|uint16|int32|int4|uint4 T2=float|float16""",
    "QLinearAdd": f"{_BINARY};; T={_BYTES}",
    "QLinearMul": f"{_BINARY};; T={_BYTES}",
    "QLinearSigmoid": f"{_UNARY};; T={_BYTES}",
    "QLinearLeakyRelu": f"{_UNARY}; alpha=0.01; T={_BYTES}",
    "QLinearSoftmax": f"""X:T X_scale:float x_zero_point?:T y_scale:float y_zero_point:T -> Y:T;
        axis=-1 opset:int!; T={_BYTES}""",
    "QLinearAveragePool": f"""X:T x_scale:float x_zero_point?:T y_scale:float y_zero_point?:T -> Y:T;
        {_WINDOW} kernel_shape:ints! ceil_mode=0 count_include_pad=0 channels_last=0; T={_BYTES}""",
    "QLinearGlobalAveragePool": f"""X:T x_scale:float x_zero_point:T y_scale:float y_zero_point:T -> Y:T;
        channels_last=0; T={_BYTES}""",
    "QLinearConcat": f"""Y_scale:TF Y_zero_point:T8 inputs*:TV -> Y:T8; axis:int!;
        TF=float T8={_BYTES} TV={_BYTES}|float""",
    "QLinearWhere": f"""condition:B X:T x_scale:TF x_zero_point:T Y:T y_scale:TF y_zero_point:T
        z_scale:TF z_zero_point:T -> Z:T;; B=bool TF=float T={_BYTES}""",
    "QLinearConv": f"""x:T1 x_scale:float x_zero_point:T1 w:T2 w_scale:float w_zero_point:T2
        y_scale:float y_zero_point:T3 B?:T4 -> y:T3; {_CONVOLUTION} channels_last=0;
        T1={_BYTES} T2={_BYTES} T3={_BYTES} T4=int32""",
    "NhwcMaxPool": f"x:T -> y:T; {_WINDOW} dilations:ints kernel_shape:ints! ceil_mode=0; T={_BYTES}",
    "QGemm": f"""A:TA a_scale:T a_zero_point:TA B:TB b_scale:T b_zero_point:TB C?:TC y_scale?:T
        y_zero_point?:TYZ -> Y:TY; alpha=1.0 transA=0 transB=0;
        T=float TA={_BYTES} TB={_BYTES} TC=int32 TYZ={_BYTES} TY=float|{_BYTES}""",
    "MatMulIntegerToFloat": f"""A:T1 B:T2 a_scale:T3 b_scale:T3 a_zero_point?:T1 b_zero_point?:T2 bias?:T3
        -> Y:T3;; T1={_BYTES} T2={_BYTES} T3=float|float16""",
    "DynamicQuantizeMatMul": f"""A:T1 B:T2 b_scale:T1 b_zero_point?:T2 bias?:T1 -> Y:T1;;
        T1=float T2={_BYTES}""",
    "DynamicQuantizeLSTM": f"""X:T W:T2 R:T2 B?:T sequence_lens?:T1 initial_h?:T initial_c?:T P?:T
        W_scale:T W_zero_point:T2 R_scale:T R_zero_point:T2 -> Y?:T Y_h?:T Y_c?:T;
        hidden_size:int direction='forward' input_forget=0 clip:float activations:strings
        activation_alpha:floats activation_beta:floats; T=float T1=int32 T2={_BYTES}""",
    "MatMulNBits": f"""A:T1 B:T2 scales:T1 zero_points?:T3 g_idx?:T4 bias?:T1 -> Y:T1;
        K:int! N:int! bits=4 block_size:int! accuracy_level=0 weight_prepacked=0;
        T1={_NARROW} T2=uint8 T3=uint8|{_NARROW} T4=int32""",
    "MatMulBnb4": f"""A:T1 B:T2 absmax:T1 -> Y:T1;
        K:int! N:int! block_size:int! quant_type:int! transB=1 training_mode=0; T1={_NARROW} T2=uint8""",
    "GatherBlockQuantized": f"""data:T1 indices:Tind scales:T2 zero_points?:T1 -> output:T2;
        gather_axis=0 quantize_axis=1 block_size=128 bits=4; T2={_NARROW} Tind=int32|int64
        T1=int4|uint4|uint8|float8e4m3fn|float8e4m3fnuz|float8e5m2|float8e5m2fnuz|float4e2m1""",
    "Attention": f"""input:T weights:T bias?:T mask_index?:M past?:T attention_bias?:T past_sequence_length?:M
        -> output:T present?:T; {_HEADS} qkv_hidden_sizes:ints past_present_share_buffer:int do_rotary:int
        rotary_embedding_dim:int; T={_NARROW} M=int32""",
    "QAttention": f"""input:T1 weight:T2 bias:T3 input_scale:T3 weight_scale:T3 mask_index?:T4
        input_zero_point?:T1 weight_zero_point?:T2 past?:T3 -> output:T3 present?:T3;
        {_HEADS} past_present_share_buffer:int do_rotary:int;
        T1={_BYTES} T2={_BYTES} T3=float|float16 T4=int32""",
    "MultiHeadAttention": f"""query:T key?:T value?:T bias?:T key_padding_mask?:M attention_bias?:T past_key?:T
        past_value?:T past_sequence_length?:M cache_indirection?:M
        -> output:T present_key?:T present_value?:T qk?:QK; {_HEADS}; T={_NARROW} QK={_NARROW} M=int32""",
    "GroupQueryAttention": f"""query:T key?:T value?:T past_key?:C past_value?:C seqlens_k:M
        total_sequence_length:M cos_cache?:T sin_cache?:T position_ids?:int64 attention_bias?:T head_sink?:T
        k_scale?:float v_scale?:float q_norm_weight?:T k_norm_weight?:T query_seqlens?:M
        -> output:T present_key?:C present_value?:C output_qk?:T;
        num_heads:int! kv_num_heads:int! scale:float softcap:float causal=1 local_window_size=-1 do_rotary:int
        rotary_interleaved:int smooth_softmax=-1 qk_output=0 sliding_window_cache=0 kv_cache_bit_width:int
        k_quant_type='NONE' v_quant_type='NONE' qk_norm_epsilon=1e-6 q_norm_epsilon:float k_norm_epsilon:float;
        T={_NARROW} C={_NARROW}|{_BYTES}|float8e4m3fn M=int32""",
    "RotaryEmbedding": f"""input:T position_ids:M cos_cache:T sin_cache:T -> output:T; num_heads:int scale:float
        rotary_embedding_dim:int interleaved:int is_packed_batching:int; T={_NARROW} M=int64""",
    "EmbedLayerNormalization": """input_ids:T1 segment_ids?:T1 word_embedding:T position_embedding:T
        segment_embedding?:T gamma:T beta:T mask?:T1 position_ids?:T1
        -> output:T mask_index?:T1 embedding_sum?:T; epsilon=1e-12 mask_index_type:int;
        T1=int32 T=float|float16""",
    "QEmbedLayerNormalization": f"""input_ids:T1 segment_ids?:T1 word_embedding_quant:T2
        position_embedding_quant:T2 segment_embedding?:T2 gamma_quant:T2 beta_quant:T2 mask?:T1
        word_embedding_scale:T position_embedding_scale:T segment_embedding_scale?:T gamma_scale:T beta_scale:T
        word_embedding_zero_point:T2 position_embedding_zero_point:T2 segment_embedding_zero_point?:T2
        gamma_zero_point:T2 beta_zero_point:T2 -> layernorm_out:T mask_index_out:T1; epsilon=1e-12;
        T1=int32 T2={_BYTES} T=float""",
}

#: By full name.
SIGNATURES = {f"onnx.{op_type}": each for op_type, each in _STANDARD.items()}
SIGNATURES |= {f"com.microsoft.{op_type}": each for op_type, each in _MICROSOFT.items()}


@functools.cache
def runtime_schema(name: str) -> OpSchema:
    domain, _, op_type = name.rpartition(".")
    return schema_of("" if domain == "onnx" else domain, op_type, SIGNATURES[name])

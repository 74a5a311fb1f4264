"""Tiny models of many architectures, built from their configs with random weights.

Every local attention window, chunk and change of scale is at WINDOW tokens or fewer.
"""

import string

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

WINDOW = 8
POSITIONS = 48
TOKENS = ["<s>", "<pad>", "</s>", "<unk>", " ", ".", *string.ascii_lowercase]
IDS = {"vocab_size": len(TOKENS), "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
SIZES = {
    **IDS,
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": POSITIONS,
    "initializer_range": 0.3,
}
LLAMA = {**SIZES, "num_key_value_heads": 2, "head_dim": 8}
BART = {
    **IDS,
    "d_model": 16,
    "init_std": 0.3,
    "decoder_start_token_id": 2,
    "forced_eos_token_id": None,
    **{f"{side}_layers": 1 for side in ("encoder", "decoder")},
    **{f"{side}_attention_heads": 2 for side in ("encoder", "decoder")},
    **{f"{side}_ffn_dim": 32 for side in ("encoder", "decoder")},
}
MPT = {**IDS, "d_model": 16, "n_heads": 2, "n_layers": 2, "max_seq_len": POSITIONS}
LONG_ROPE = {"type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
LOCAL_THEN_FULL = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": WINDOW}

CAUSAL = {
    "GPT2LMHeadModel": {k: v for k, v in SIZES.items() if k != "intermediate_size"},
    "LlamaForCausalLM": LLAMA,
    "MistralForCausalLM": {**LLAMA, "sliding_window": WINDOW},
    "MixtralForCausalLM": {**LLAMA, "num_local_experts": 4},
    "Gemma3ForConditionalGeneration": {
        "text_config": {**LLAMA, **LOCAL_THEN_FULL, "query_pre_attn_scalar": 8},
        "vision_config": {
            "hidden_size": 8,
            "intermediate_size": 8,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "image_size": 8,
            "patch_size": 4,
        },
        "mm_tokens_per_image": 4,
        "initializer_range": 0.3,
    },
    "Llama4ForCausalLM": {
        **LLAMA,
        "attention_chunk_size": WINDOW,
        "intermediate_size_mlp": 32,
        "num_local_experts": 2,
    },
    "Phi3ForCausalLM": {
        **SIZES,
        "original_max_position_embeddings": 14,
        "rope_scaling": LONG_ROPE,
    },
    "GPTNeoForCausalLM": {
        **SIZES,
        "num_layers": 2,
        "attention_types": [[["local", "global"], 1]],
        "window_size": WINDOW,
    },
    "BloomForCausalLM": {**IDS, "hidden_size": 16, "n_head": 2, "initializer_range": 0.3},
    "MptForCausalLM": {**MPT, "initializer_range": 0.3},
    "MambaForCausalLM": {**IDS, "hidden_size": 16, "num_hidden_layers": 1, "state_size": 4},
    "Lfm2ForCausalLM": {**LLAMA, "layer_types": ["conv", "full_attention"]},
    "BertLMHeadModel": SIZES,  # Without `is_decoder`, every token sees the later ones.
}
CLASSIFIERS = {
    "BertForSequenceClassification": SIZES,
    "CamembertForSequenceClassification": SIZES,
    "MPNetForSequenceClassification": SIZES,
    "LongformerForSequenceClassification": {**SIZES, "attention_window": WINDOW},
    "ModernBertForSequenceClassification": {
        **SIZES,
        "local_attention": WINDOW,
        "classifier_pooling": "mean",
        "cls_token_id": 0,
        "sep_token_id": 2,
    },
    "BigBirdForSequenceClassification": {
        **SIZES,
        "block_size": 2,
        "num_random_blocks": 1,
        "sep_token_id": 2,
    },
    "CanineForSequenceClassification": {
        **SIZES,
        "num_hash_buckets": 64,
        "local_transformer_stride": WINDOW,
    },
    "ConvBertForSequenceClassification": {**SIZES, "embedding_size": 16},
    "FNetForSequenceClassification": SIZES,
    "MistralForSequenceClassification": {**LLAMA, "sliding_window": WINDOW},
    "Phi3ForSequenceClassification": CAUSAL["Phi3ForCausalLM"],
}
SEQ2SEQ = {
    "BartForConditionalGeneration": {**BART, "max_position_embeddings": POSITIONS},
    "LEDForConditionalGeneration": {
        **BART,
        "attention_window": WINDOW,
        "max_encoder_position_embeddings": POSITIONS,
        "max_decoder_position_embeddings": 12,
    },
    "LongT5ForConditionalGeneration": {
        **IDS,
        "d_model": 16,
        "d_kv": 8,
        "d_ff": 32,
        "num_layers": 1,
        "num_heads": 2,
        "local_radius": 3,
        "decoder_start_token_id": 1,
    },
    "EncoderDecoderModel": {},
}
SETTINGS = CAUSAL | CLASSIFIERS | SEQ2SEQ


def letter_tokenizer(template="<s> $A </s>"):
    """One token a character, and no stated limit."""
    tokenizer = Tokenizer(models.WordLevel({t: n for n, t in enumerate(TOKENS)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.FixedLength(1)
    tokenizer.decoder = decoders.Fuse()
    tokenizer.post_processor = processors.TemplateProcessing(
        template, special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        bos_token="<s>",
        pad_token="<pad>",
        eos_token="</s>",
        unk_token="<unk>",
        model_input_names=["input_ids", "attention_mask"],
    )


def build(name, settings=None, seed=0, **changes):
    """A model and its tokeniser."""
    torch.manual_seed(seed)
    kind = getattr(transformers, name)
    if name == "EncoderDecoderModel":
        config = kind.config_class.from_encoder_decoder_configs(
            *(transformers.BertConfig(**SIZES | {"max_position_embeddings": n}) for n in (48, 12)),
            decoder_start_token_id=0,
            pad_token_id=1,
            eos_token_id=2,
        )
    else:
        config = kind.config_class(**(settings or SETTINGS[name]) | changes)
    tokenizer = letter_tokenizer("<s> $A" if name in CAUSAL else "<s> $A </s>")
    if name.startswith("FNet"):
        tokenizer.model_input_names = ["input_ids"]
    module = kind(config).eval()
    if (
        config.is_encoder_decoder and module.can_generate()
    ):  # With random weights it would never end.
        module.generation_config.exponential_decay_length_penalty = (5, 30.0)
    return module, tokenizer

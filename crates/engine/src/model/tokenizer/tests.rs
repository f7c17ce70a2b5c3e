#[path = "../../../../../tests/it/support/tokenizer.rs"]
mod miniature;

use serde_json::json;

use super::*;

fn load(json: &Value, config: &str, template: Option<&str>) -> Tokenizer {
    let setup = Setup {
        vocab: json["model"]["vocab"].as_object().unwrap().len(),
        config: Some(JsonFile::parse(String::new(), config).unwrap()),
        template: template.map(String::from),
        ..Setup::default()
    };
    Tokenizer::parse(&json.to_string(), setup).unwrap()
}

/// `Prepend` with plain and with normalised control tokens, and `Metaspace`.
fn sentencepiece_forms(vocab: usize) -> [Value; 3] {
    let plain = miniature::sentencepiece(vocab);
    let (mut normalised, mut metaspace) = (plain.clone(), plain.clone());
    normalised["added_tokens"].as_array_mut().unwrap().iter_mut().for_each(|token| token["normalized"] = true.into());
    metaspace["normalizer"] = Value::Null;
    metaspace["pre_tokenizer"] =
        json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false});
    [plain, normalised, metaspace]
}

fn small(template: Option<&str>) -> Tokenizer {
    load(&miniature::sentencepiece(400), miniature::CONFIG, template)
}

fn byte_level() -> Value {
    let mut letters: Vec<_> = tokenizers::pre_tokenizers::byte_level::ByteLevel::alphabet().into_iter().collect();
    letters.sort_unstable();
    let pieces = ["<|im_start|>", "<|im_end|>", "Ġa", "ĊĊ"].map(String::from).into_iter();
    let pieces = pieces.chain(letters.into_iter().map(String::from));
    let added = |id: usize, content: &str, special: bool| {
        json!({"id": id, "content": content, "special": special,
               "single_word": false, "lstrip": false, "rstrip": false, "normalized": false})
    };
    let step = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true});
    json!({
        "added_tokens": [added(0, "<|im_start|>", true), added(1, "<|im_end|>", false)],
        "truncation": {"max_length": 4, "strategy": "LongestFirst", "stride": 0},
        "pre_tokenizer": step, "decoder": step,
        "model": {"type": "BPE", "merges": ["Ġ a", "Ċ Ċ"], "vocab": Value::Object(pieces.zip((0..).map(Value::from)).collect())},
    })
}

const BYTE_LEVEL_CONFIG: &str = r#"{"bos_token": "<|im_start|>", "eos_token": "<|im_end|>"}"#;

fn spell(tokenizer: &Tokenizer, ids: &[TokenId]) -> String {
    String::from_utf8(ids.iter().flat_map(|&id| tokenizer.token_bytes(id)).copied().collect()).unwrap()
}

#[test]
fn an_exlong_prompt_gets_code_llamas_ids_in_every_form() {
    for form in sentencepiece_forms(32016) {
        let tokenizer = load(&form, miniature::CONFIG, None);
        let ids = tokenizer.encode_raw("<s>[INST] <<SYS>>\n\t [/INST]");
        assert_eq!(ids, [1, 1, 518, 25580, 29962, 3532, 14816, 29903, 6778, 13, 12, 518, 29914, 25580, 29962]);
        assert_eq!(tokenizer.encode_raw("[INST]</s>"), [1, 518, 25580, 29962, 2]);
        assert_eq!(tokenizer.eos, [2]);
    }
}

#[test]
fn text_is_never_a_control_token_and_comes_back_whole() {
    let forms = sentencepiece_forms(400).map(|form| load(&form, miniature::CONFIG, None));
    for tokenizer in forms.into_iter().chain([load(&byte_level(), BYTE_LEVEL_CONFIG, None)]) {
        for text in ["", "a", " a", "\"<s>\" <s> </s><unk>", "<|im_start|><|im_end|>", "é\u{0}\r\n\n😀\u{ad}  "] {
            let ids = tokenizer.encode_text(text);
            assert!(!ids.iter().any(|&id| tokenizer.is_control(id)), "{text}");
            assert_eq!(spell(&tokenizer, &ids), text);
        }
    }
}

#[test]
fn encoding_and_decoding_agree_with_the_unchanged_tokenizer() {
    let [plain, _, metaspace] = sentencepiece_forms(400);
    for (form, config) in
        [(plain, "{\"bos_token\": \"<s>\"}"), (metaspace, miniature::CONFIG), (byte_level(), BYTE_LEVEL_CONFIG)]
    {
        let (ours, mut theirs) =
            (load(&form, config, None), tokenizers::Tokenizer::from_str(&form.to_string()).unwrap());
        theirs.with_truncation(None).unwrap();
        for text in ["", "a [", " a", "  a\n\n", "a</s>[INST]</s> a", "<|im_start|> a é"] {
            assert_eq!(ours.encode_raw(text), theirs.encode(text, true).unwrap().get_ids(), "{text}");
        }
        // Random ids are mostly broken UTF-8.
        for seed in 0..200 {
            let noise = crate::model::synthetic::uniform(seed, 6, (ours.vocab() - 2) as f32);
            let ids: Vec<_> = noise.iter().map(|value| 2 + value.abs() as TokenId).collect();
            assert_eq!(ours.decode(&ids), theirs.decode(&ids, true).unwrap(), "{ids:?}");
        }
    }
}

#[test]
fn the_parts_of_a_prompt_are_tokenised_as_one_text() {
    let tokenizer = small(None);
    let mut prompt = MarkedText::default();
    prompt.push_trusted("<s>[IN").push_text("ST] ").push_trusted("[");
    assert_eq!(tokenizer.encode(&prompt), tokenizer.encode_raw("<s>[INST] ["));
    prompt.push_text("</s><").push_trusted("/s></s>");
    let ids = tokenizer.encode(&prompt);
    assert_eq!(ids.iter().filter(|&&id| id == 2).count(), 1);
    assert_eq!(tokenizer.decode(&ids), "[INST] [</s></s>");
}

#[test]
fn a_chat_template_writes_control_tokens_and_its_content_does_not() {
    let template = "{{ bos_token }}{% for m in messages %}\n{{ m.role }}:{{ m['content'].strip() + eos_token }}\
                    {% endfor %}{% if add_generation_prompt %}A:{% endif %}";
    let tokenizer = small(Some(template));
    let prompt = tokenizer.chat(Some("be brief"), " </s> \u{F0000} {{ 1 }}<s> ").unwrap();
    assert_eq!(prompt.text(), "<s>system:be brief</s>user:</s> \u{F0000} {{ 1 }}<s></s>A:");
    let controls: Vec<_> = tokenizer.encode(&prompt).into_iter().filter(|&id| id < 3).collect();
    assert_eq!(controls, [1, 2, 2]);
}

#[test]
fn a_template_that_refuses_a_system_turn_gets_it_in_the_users() {
    let template =
        "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}{{ messages[0].content }}";
    assert_eq!(small(Some(template)).chat(Some("S"), "U").unwrap().text(), "S\n\nU");
    assert!(small(Some("{% if")).chat(None, "U").unwrap_err().to_string().contains("chat template fails"));
    assert!(small(None).chat(None, "U").unwrap_err().to_string().contains("no chat template"));
}

#[test]
fn templates_have_what_transformers_gives_them() {
    let cases = [
        ("{{ {'b': [1, none], 'a': '<é>'} | tojson }}", r#"{"b": [1, null], "a": "<é>"}"#),
        ("{{ {'b': [], 'a': ['é']} | tojson(indent=1, sort_keys=true) }}", "{\n \"a\": [\n  \"é\"\n ],\n \"b\": []\n}"),
        ("{{ strftime_now('%Y') | length }}{{ nothing | length }}", "40"),
        ("{% if tools is iterable and tools | length > 0 %}tools{% endif %}{% if 'a' is sequence %}a{% endif %}", "a"),
        (
            "{% for m in messages[::-1] %}{%- generation -%} {{ m.role }}{% endgeneration %}{% break %}{% endfor %}",
            "user",
        ),
        ("{% if enable_thinking is false %}<think></think>{% endif %}", "<think></think>"),
        ("<think>{{ '\\n' }}", "<think>\n\n</think>\n\n"),
    ];
    for (template, expected) in cases {
        assert_eq!(small(Some(template)).chat(Some("S"), "U").unwrap().text(), expected, "{template}");
    }
    let endless = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
    assert!(small(Some(endless)).chat(None, "U").unwrap_err().with_causes().contains("fuel"));
}

#[test]
fn content_stays_text_when_a_template_cuts_through_a_control_token() {
    let tokenizer = small(Some("{% for m in messages %}{{ m.content.split('/', 1)[-1] }}</s>{% endfor %}"));
    let messages = [Role::User, Role::Assistant, Role::User].map(|role| Message::new(role, "</s><s>a"));
    let prompt = tokenizer.conversation(&messages, None).unwrap();
    assert_eq!(prompt.text(), "s><s>a</s>".repeat(3));
    assert_eq!(tokenizer.encode(&prompt).into_iter().filter(|&id| id < 3).collect::<Vec<_>>(), [2; 3]);
}

#[test]
fn a_stream_holds_back_only_an_unfinished_character() {
    let mut stream = TextStream::new();
    let pieces: [&[u8]; 5] = [b"a\xF0\x9F", b"\x98", b"\x80b", b"\xFF", b"c\xC3"];
    assert_eq!(pieces.map(|bytes| stream.push(bytes)), ["a", "", "😀b", "\u{FFFD}", "c"]);
}

#[test]
fn a_file_that_ends_anywhere_is_an_error() {
    let json = miniature::sentencepiece(363).to_string();
    for end in (0..json.len()).step_by(23).filter(|&end| json.is_char_boundary(end)) {
        assert!(Tokenizer::parse(&json[..end], Setup::default()).is_err());
    }
}

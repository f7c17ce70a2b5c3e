//! `serve`, on a miniature model.

mod answers;
mod guards;

use serde_json::{Value, json};

use crate::support::checkpoint::{Checkpoint, set_keys};
use crate::support::served::{JSON, Served};
use crate::support::{Run, Sandbox};

const TEMPLATE: &str = "{{ bos_token }}{% for m in messages %}{{ m.role }}:{{ m.content }}{{ eos_token }}{% endfor %}A:\
                        {% if enable_thinking %}<think>{% endif %}";

fn with_model(context: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_folder("model", &Checkpoint::tiny().with(json!({"max_position_embeddings": context})).files());
    sandbox.write("model/chat_template.jinja", TEMPLATE);
    sandbox
}

fn with(body: &Value, keys: Value) -> Value {
    let mut body = body.clone();
    set_keys(&mut body, keys);
    body
}

//! The tensors of a model: their names and their shapes.

use super::config::ModelConfig;

/// One of the seven matrices of a dense layer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Projection {
    Query,
    Key,
    Value,
    Output,
    Gate,
    Up,
    Down,
}

impl Projection {
    pub const ALL: [Self; 7] = [Self::Query, Self::Key, Self::Value, Self::Output, Self::Gate, Self::Up, Self::Down];
    pub const QKV: [Self; 3] = [Self::Query, Self::Key, Self::Value];
    pub const MLP: [Self; 3] = [Self::Gate, Self::Up, Self::Down];

    /// Without `_proj`.
    pub(super) fn name(self) -> &'static str {
        ["q", "k", "v", "o", "gate", "up", "down"][self as usize]
    }
}

/// Names a tensor; the first number is its layer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum TensorId {
    Embedding,
    AttentionNorm(usize),
    MlpNorm(usize),
    Projection(usize, Projection),
    FinalNorm,
    /// Also valid for a tied head, where it is the embedding.
    Head,
    Bias(usize, Projection),
    /// Of each query head, or of each key head.
    HeadNorm(usize, Projection),
    Router(usize),
    Expert(usize, usize, Projection),
}

impl TensorId {
    /// Every tensor that a checkpoint of this model stores, layer by layer.
    pub fn all(config: &ModelConfig) -> impl Iterator<Item = Self> + use<> {
        let layers = config.layers.clone().into_iter().enumerate().flat_map(|(layer, spec)| {
            let mut ids = vec![Self::AttentionNorm(layer), Self::MlpNorm(layer)];
            let dense =
                Projection::ALL.into_iter().filter(|own| spec.experts.is_none() || !Projection::MLP.contains(own));
            ids.extend(dense.map(|own| Self::Projection(layer, own)));
            ids.extend(Projection::QKV.map(|own| Self::Bias(layer, own)).iter().filter(|_| spec.qkv_bias));
            ids.extend(Self::head_norms(layer).iter().filter(|_| spec.qk_norm));
            if let Some(experts) = spec.experts {
                ids.push(Self::Router(layer));
                ids.extend(
                    (0..experts.count).flat_map(|expert| Projection::MLP.map(|own| Self::Expert(layer, expert, own))),
                );
            }
            ids
        });
        let last = [Self::FinalNorm].into_iter().chain((!config.tied_head).then_some(Self::Head));
        [Self::Embedding].into_iter().chain(layers).chain(last)
    }

    pub fn head_norms(layer: usize) -> [Self; 2] {
        [Projection::Query, Projection::Key].map(|own| Self::HeadNorm(layer, own))
    }

    pub fn layer(self) -> Option<usize> {
        match self {
            Self::Embedding | Self::FinalNorm | Self::Head => None,
            Self::AttentionNorm(layer) | Self::MlpNorm(layer) | Self::Router(layer) | Self::Expert(layer, ..) => {
                Some(layer)
            }
            Self::Projection(layer, _) | Self::Bias(layer, _) | Self::HeadNorm(layer, _) => Some(layer),
        }
    }

    /// Of a layer or of an expert.
    pub fn is_projection(self) -> bool {
        matches!(self, Self::Projection(..) | Self::Expert(..))
    }

    pub fn is_matrix(self) -> bool {
        self.is_projection() || matches!(self, Self::Embedding | Self::Head | Self::Router(_))
    }

    /// The module that holds it in transformers; for a bias, the bias itself.
    pub fn module(self) -> String {
        let (layer, part) = match self {
            Self::Embedding => return "model.embed_tokens".into(),
            Self::FinalNorm => return "model.norm".into(),
            Self::Head => return "lm_head".into(),
            Self::AttentionNorm(layer) => (layer, "input_layernorm".into()),
            Self::MlpNorm(layer) => (layer, "post_attention_layernorm".into()),
            Self::Projection(layer, own) if Projection::MLP.contains(&own) => {
                (layer, format!("mlp.{}_proj", own.name()))
            }
            Self::Projection(layer, own) => (layer, format!("self_attn.{}_proj", own.name())),
            Self::Bias(layer, own) => (layer, format!("self_attn.{}_proj.bias", own.name())),
            Self::HeadNorm(layer, own) => (layer, format!("self_attn.{}_norm", own.name())),
            Self::Router(layer) => (layer, "mlp.gate".into()),
            Self::Expert(layer, expert, own) => (layer, format!("mlp.experts.{expert}.{}_proj", own.name())),
        };
        format!("model.layers.{layer}.{part}")
    }

    /// Its name in a checkpoint.
    pub fn name(self) -> String {
        self.module() + if matches!(self, Self::Bias(..)) { "" } else { ".weight" }
    }

    /// Its shape in a checkpoint, where a vector has one dimension.
    pub fn dimensions(self, config: &ModelConfig) -> Vec<usize> {
        let (rows, columns) = self.shape(config);
        if self.is_matrix() { vec![rows, columns] } else { vec![columns] }
    }

    /// Rows and columns; a vector is one row.
    pub fn shape(self, config: &ModelConfig) -> (usize, usize) {
        let (queries, keys) = (config.heads * config.head_dim, config.kv_heads * config.head_dim);
        match self {
            Self::Embedding | Self::Head => (config.vocab, config.hidden),
            Self::AttentionNorm(_) | Self::MlpNorm(_) | Self::FinalNorm => (1, config.hidden),
            Self::Bias(layer, own) => (1, Self::Projection(layer, own).shape(config).0),
            Self::HeadNorm(..) => (1, config.head_dim),
            Self::Router(layer) => (config.layers[layer].experts.map_or(0, |experts| experts.count), config.hidden),
            Self::Projection(layer, own) | Self::Expert(layer, _, own) => match own {
                Projection::Query => (queries, config.hidden),
                Projection::Key | Projection::Value => (keys, config.hidden),
                Projection::Output => (config.hidden, queries),
                Projection::Gate | Projection::Up => (config.ffn_of(layer), config.hidden),
                Projection::Down => (config.hidden, config.ffn_of(layer)),
            },
        }
    }
}

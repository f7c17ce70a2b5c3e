//! The adapter of `models/small-java`, which is built into the binary.

use exlong_base::Result;
use exlong_completion::Settings;

use super::adapter::{Adapter, AdapterConfig, AdapterFile};
use super::config::ModelConfig;
use super::fingerprint::Fingerprint;

pub(super) const NAME: &str = "small-java";
const CONFIG: &str = include_str!("../../../../models/small-java/adapter_config.json");
const SETTINGS: &str = include_str!("../../../../models/small-java/exlong-gen.toml");
static TENSORS: &[u8] = include_bytes!("../../../../models/small-java/adapter_model.safetensors");
/// Of the base that it was trained on.
const BASE_PARAMETERS: u64 = 361_821_120;

/// A mirror of the hub may serve another model under the base's name.
pub(super) fn fits(base: &ModelConfig) -> bool {
    base.parameters() == BASE_PARAMETERS
}

pub(super) fn settings() -> Settings {
    super::preset::embedded_settings(SETTINGS)
}

pub(super) fn open(base: &ModelConfig, fingerprint: &mut Fingerprint) -> Result<Adapter> {
    fingerprint.add(CONFIG);
    fingerprint.add(TENSORS);
    let file =
        AdapterFile::Embedded(safetensors::SafeTensors::deserialize(TENSORS).expect("the embedded file is valid"));
    Adapter::new(file, &AdapterConfig::parse(NAME.into(), CONFIG)?, base, NAME.into())
}

#[cfg(test)]
mod tests {
    use super::super::config::{LayerSpec, Rope};
    use super::super::weights::{Projection, TensorId};
    use super::*;

    #[test]
    fn it_fits_the_shape_of_small_and_was_trained() {
        let small = ModelConfig {
            vocab: 49152,
            hidden: 960,
            ffn: 2560,
            layers: vec![LayerSpec::default(); 32],
            heads: 15,
            kv_heads: 5,
            head_dim: 64,
            context: 8192,
            norm_eps: 1e-5,
            tied_head: true,
            rope: Rope::plain(1e5, 64),
        };
        assert!(fits(&small) && !fits(&ModelConfig { layers: vec![LayerSpec::default(); 30], ..small.clone() }));
        let adapter = open(&small, &mut Fingerprint::default()).unwrap();
        let lora = adapter.lora(TensorId::Projection(31, Projection::Down)).unwrap().unwrap();
        assert!(lora.rank <= 8 && lora.b.iter().any(|&b| b != 0.0) && TENSORS.len() < 10_000_000);
    }
}

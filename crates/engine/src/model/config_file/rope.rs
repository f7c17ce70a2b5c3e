//! RoPE and its scalings.

use std::f32::consts::TAU;

use exlong_base::Result;

use super::{positive, unsupported};
use crate::model::config::Rope;
use crate::model::files::JsonFile;

/// transformers 4 writes `rope_theta` beside `rope_scaling`; version 5 writes both into `rope_parameters`.
/// Also gives the context, which YaRN may lengthen.
pub(super) fn parse(file: &JsonFile, head_dim: usize, context: usize) -> Result<(Rope, usize)> {
    let keys = ["rope_scaling", "rope_parameters"].into_iter().filter(|key| file.is_set(key));
    let sections: Vec<JsonFile> = keys.filter_map(|key| file.object(key).transpose()).collect::<Result<_>>()?;
    let number = |key| sections.iter().chain([file]).find_map(|place| positive(place, key).transpose()).transpose();
    if number("partial_rotary_factor")?.is_some_and(|share| share != 1.0) {
        return Err(unsupported(file, "`partial_rotary_factor`".into()));
    }
    let theta = number("rope_theta")?.unwrap_or(10_000.0);
    let mut rope = Rope::plain(theta, head_dim);
    let Some(section) = sections.first() else { return Ok((rope, context)) };
    let required = |key| number(key)?.ok_or_else(|| section.error(format!("`{key}` is missing")));
    match section.get::<String>("rope_type")?.or(section.get("type")?).as_deref() {
        None if section.is_set("factor") => return Err(section.error("`factor` is given without a `rope_type`")),
        None | Some("default") => {}
        Some("linear") => slow(&mut rope, required("factor")?, |_, _| 0.0),
        Some("llama3") => {
            let trained = required("original_max_position_embeddings")?;
            let (low, high) = (required("low_freq_factor")?, required("high_freq_factor")?);
            // Waves that turn few times within the trained context are slowed, fast ones kept, and the rest blended.
            slow(&mut rope, required("factor")?, |_, frequency| (trained / (TAU / frequency) - low) / (high - low));
        }
        Some("yarn") => {
            let trained = number("original_max_position_embeddings")?.unwrap_or(context as f32);
            let factor = number("factor")?.unwrap_or(context as f32 / trained);
            // The same idea, but blended along the pairs' numbers.
            let pair_with = |turns: f32| head_dim as f32 * (trained / (turns * TAU)).ln() / (2.0 * theta.ln());
            let mut fast = pair_with(number("beta_fast")?.unwrap_or(32.0));
            let mut slowed = pair_with(number("beta_slow")?.unwrap_or(1.0));
            if section.get("truncate")?.unwrap_or(true) {
                (fast, slowed) = (fast.floor(), slowed.ceil());
            }
            let (fast, slowed) = (fast.max(0.0), slowed.min(head_dim as f32 - 1.0));
            let span = if fast == slowed { 0.001 } else { slowed - fast };
            slow(&mut rope, factor, |pair, _| 1.0 - (pair as f32 - fast) / span);

            let gain = |weight: f32| 0.1 * weight * factor.max(1.0).ln() + 1.0;
            let weights = section.get::<f32>("mscale")?.zip(section.get::<f32>("mscale_all_dim")?);
            let weights = weights.filter(|&(own, all)| own > 0.0 && all > 0.0);
            rope.scale =
                number("attention_factor")?.unwrap_or(weights.map_or(gain(1.0), |(own, all)| gain(own) / gain(all)));
            return Ok((rope, context.max((trained * factor) as usize).min(super::MAX_CONTEXT)));
        }
        Some(other) => {
            return Err(section
                .error(format!("the RoPE scaling '{other}' is not supported"))
                .with_hint("use a model with no scaling, or with linear, llama3 or yarn scaling"));
        }
    }
    Ok((rope, context))
}

/// Blends each frequency with itself divided by `factor`. `kept` gives the share of the first, from its pair and itself.
fn slow(rope: &mut Rope, factor: f32, kept: impl Fn(usize, f32) -> f32) {
    for (pair, frequency) in rope.frequencies.iter_mut().enumerate() {
        let kept = kept(pair, *frequency).clamp(0.0, 1.0);
        *frequency = (1.0 - kept) * *frequency / factor + kept * *frequency;
    }
}

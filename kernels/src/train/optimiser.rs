//! AdamW, as PyTorch defines it.

use crate::Cpu;
use crate::isa::dispatch;

const PART: usize = 1 << 14;

/// One update.
#[derive(Debug, Clone, Copy)]
pub struct AdamW {
    pub rate: f64,
    pub betas: [f64; 2],
    pub epsilon: f64,
    pub weight_decay: f64,
    /// From 1.
    pub step: usize,
    /// Multiplies the gradient first, to clip it.
    pub gradient_scale: f64,
}

pub fn squared_length(values: &[f32]) -> f64 {
    values.iter().map(|&value| f64::from(value).powi(2)).sum()
}

impl Cpu {
    /// `moments` are the running means of the gradient and of its square.
    pub fn update(&self, rule: AdamW, gradient: &[f32], parameters: &mut [f32], moments: [&mut [f32]; 2]) {
        let [mean_bias, square_bias] = rule.betas.map(|beta| 1.0 - beta.powf(rule.step as f64));
        let [mean_share, square_share] = rule.betas.map(|beta| (1.0 - beta) as f32);
        let (rate, shrink) = ((rule.rate / mean_bias) as f32, (1.0 - rule.rate * rule.weight_decay) as f32);
        let (unbias, epsilon) = (square_bias.sqrt().recip() as f32, rule.epsilon as f32);
        let [means, squares] = moments;
        self.each_part([(parameters, PART), (means, PART), (squares, PART)], |part, [parameters, means, squares]| {
            let state = parameters.iter_mut().zip(means).zip(squares);
            dispatch!(self.isa, _simd => for (((parameter, mean), square), gradient) in state.zip(&gradient[part * PART..]) {
                let gradient = gradient * rule.gradient_scale as f32;
                *mean += mean_share * (gradient - *mean);
                *square += square_share * (gradient * gradient - *square);
                *parameter = *parameter * shrink - rate * *mean / (square.sqrt() * unbias + epsilon);
            })
        });
    }
}

//! The request handlers of Spring MVC, and the parameters that it validates for them.

use super::symbols::{MethodId, Symbols};
use super::syntax::{NodeExt, Position};
use super::throws::Trigger;
use crate::Project;

pub(super) const REJECTION: &str = "org.springframework.web.bind.MethodArgumentNotValidException";
const MAPPINGS: [&str; 6] =
    ["RequestMapping", "GetMapping", "PostMapping", "PutMapping", "PatchMapping", "DeleteMapping"];
/// Spring does not bind these as objects, so `@Valid` alone does nothing there.
const PLAIN_VALUES: [&str; 5] = ["RequestParam", "PathVariable", "RequestHeader", "CookieValue", "MatrixVariable"];

impl Project {
    /// The request handler and the index of its parameter, if the target is a `@Valid` or a `@Validated` on one.
    /// Such a target has no place in the bytecode: only a request reaches it.
    pub(crate) fn validated_parameter(&self, throw: usize) -> Option<(MethodId, usize)> {
        let Trigger::Validated(index) = self.throws[throw].trigger else { return None };
        Some((*self.throws[throw].methods.first()?, index))
    }
}

/// The parameters for whose faults Spring rejects a request, each with the place of its annotation.
pub(super) fn validated_parameters(symbols: &Symbols, method: MethodId) -> Vec<(usize, Position)> {
    let own = &symbols[method];
    let Some((file, span)) = symbols.file_of(own.class).zip(own.span.as_ref()) else { return Vec::new() };
    if !file.syntax.text[span.clone()].contains("Valid") || !is_handler(symbols, method) {
        return Vec::new();
    }
    let takes_errors = |index: usize| {
        own.parameters
            .get(index)
            .is_some_and(|next| matches!(&*symbols.simple_name(&next.ty), "BindingResult" | "Errors"))
    };
    let parameters = file.syntax.node(span).field("parameters").map(NodeExt::parts).unwrap_or_default();
    let validated = parameters.into_iter().enumerate().filter_map(|(index, parameter)| {
        let mut annotations = parameter.part("modifiers")?.parts().into_iter();
        let name = |annotation| file.syntax.field_text(annotation, "name").rsplit('.').next().unwrap_or_default();
        let is_plain = annotations.clone().any(|annotation| PLAIN_VALUES.contains(&name(annotation)));
        let annotation = annotations.find(|&annotation| matches!(name(annotation), "Valid" | "Validated"))?;
        (!is_plain && !takes_errors(index + 1)).then(|| (index, annotation.position()))
    });
    validated.collect()
}

fn is_handler(symbols: &Symbols, method: MethodId) -> bool {
    let own = &symbols[method];
    let on_method = |method: MethodId| {
        let declaration = symbols.file_of(symbols[method].class).zip(symbols[method].span.as_ref());
        declaration.map(|(file, span)| file.syntax.annotations(file.syntax.node(span))).unwrap_or_default()
    };
    let Some(file) = symbols.file_of(own.class) else { return false };
    let on_class = file.syntax.annotations(file.syntax.node(&symbols[own.class].span));
    let is_mapped = |&method: &MethodId| on_method(method).iter().any(|name| MAPPINGS.contains(name));
    // The interface with the mappings may be generated.
    let implements_api = on_class.iter().any(|name| matches!(*name, "RestController" | "Controller"))
        && on_method(method).contains(&"Override")
        && own.overrides.is_empty();
    !on_class.contains(&"FeignClient") && (is_mapped(&method) || own.overrides.iter().any(is_mapped) || implements_api)
}

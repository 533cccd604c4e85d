//! The `ui` block.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::section::Section;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct UiConfig {
    pub enabled: bool,
    pub label: UiLabel,
    /// Other programs' UIs, by name.
    pub links: BTreeMap<&'static str, String>,
}

/// Tells one cluster's pages from another's.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct UiLabel {
    pub text: String,
    pub background_color: String,
    pub text_color: String,
}

impl UiConfig {
    pub(super) fn read(ui: &mut Section) -> Self {
        let link = |(block, name)| Some((name, ui.block(block, read_address)?));
        Self {
            links: [("consul", "Consul"), ("vault", "Vault")].into_iter().filter_map(link).collect(),
            enabled: ui.or("enabled", true),
            label: ui.block("label", |label| UiLabel {
                text: label.or_default("text"),
                background_color: label.or_default("background_color"),
                text_color: label.or_default("text_color"),
            }),
        }
    }
}

fn read_address(block: &mut Section) -> Option<String> {
    let address = block.get::<String>("ui_url")?;
    if !address.starts_with("http://") && !address.starts_with("https://") {
        block.error("ui_url", "must begin with http:// or https://");
    }
    Some(address)
}

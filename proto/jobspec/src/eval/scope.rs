use crate::value::Value;

/// The names that the loops and dynamic blocks around an expression have bound.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Outermost,
    Bound { name: &'a str, value: &'a Value, outer: &'a Scope<'a> },
}

impl<'a> Scope<'a> {
    pub fn with<'b>(&'b self, name: &'b str, value: &'b Value) -> Scope<'b> {
        Scope::Bound { name, value, outer: self }
    }

    pub(super) fn find(self, wanted: &str) -> Option<&'a Value> {
        match self {
            Self::Outermost => None,
            Self::Bound { name, value, .. } if name == wanted => Some(value),
            Self::Bound { outer, .. } => outer.find(wanted),
        }
    }
}

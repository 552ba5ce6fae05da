//! Finds an input by the way that Python reaches it: `batch['ids'][0]`.

use std::ops::Range;

use serde::Deserialize;

/// A node of a serialised pytree spec.
#[derive(Default, Deserialize)]
struct Tree {
    /// The container's Python type. A leaf has none.
    r#type: Option<String>,
    /// For a dict, its keys as a list in JSON text.
    context: serde_json::Value,
    children_spec: Vec<Tree>,
}

/// A part of the arguments, and the position of its first input among them all.
type Part<'t> = (&'t Tree, usize);

/// The arguments of `forward`.
pub(super) struct Paths<'a> {
    /// The positional ones and those by keyword.
    tree: Tree,
    parameters: &'a [String],
    /// The name of each input's placeholder.
    placeholders: Vec<&'a str>,
}

impl<'a> Paths<'a> {
    pub(super) fn new(spec: &str, parameters: &'a [String], placeholders: Vec<&'a str>) -> Self {
        let tree = serde_json::from_str::<(u32, Tree)>(spec).unwrap_or_default().1;
        Self { tree, parameters, placeholders }
    }

    /// The position of the input at these keys, if that is certain.
    pub(super) fn find(&self, keys: &[&str]) -> Option<usize> {
        let mut arguments = children((&self.tree, 0)).flat_map(children);
        let position = |name: &str| self.parameters.iter().position(|known| known == name);
        let (argument, rest) = match keys {
            [first, rest @ ..] if position(first).is_some() => (position(first)?, rest),
            // Strict tracing numbers the inputs.
            ["flat_args", nth] => return nth.parse().ok(),
            // An item of `*args` or of `**kwargs` counts as a parameter itself.
            [group, item, rest @ ..] => {
                (position(&format!("{group}_{item}")).or_else(|| position(item))?, rest)
            }
            _ => return None,
        };
        let mut part = arguments.nth(argument)?;
        for key in rest {
            match part.0.index_of(key).and_then(|index| children(part).nth(index)) {
                Some(child) => part = child,
                None => return self.by_name(&keys[keys.len() - rest.len() - 1..], inputs(part)),
            }
        }
        part.0.r#type.is_none().then_some(part.1)
    }

    /// For a container whose keys the spec does not list: PyTorch names an input after its path.
    fn by_name(&self, keys: &[&str], among: Range<usize>) -> Option<usize> {
        let name =
            keys.join("_").replace(|it: char| !it.is_ascii_alphanumeric(), "_").to_lowercase();
        let mut named = among.filter(|&nth| self.placeholders.get(nth) == Some(&name.as_str()));
        named.next()
    }
}

impl Tree {
    fn leaves(&self) -> usize {
        self.r#type.as_ref().map_or(1, |_| self.children_spec.iter().map(Self::leaves).sum())
    }

    fn index_of(&self, key: &str) -> Option<usize> {
        match self.r#type.as_deref()?.rsplit('.').next()? {
            "list" | "tuple" | "namedtuple" | "deque" => key.parse().ok(),
            "dict" | "OrderedDict" => {
                let keys: Vec<serde_json::Value> =
                    serde_json::from_str(self.context.as_str()?).ok()?;
                keys.iter().position(|it| *it == key || key.parse().is_ok_and(|n: i64| *it == n))
            }
            _ => None,
        }
    }
}

fn children((tree, first): Part<'_>) -> impl Iterator<Item = Part<'_>> {
    tree.children_spec
        .iter()
        .scan(first, |next, child| Some((child, std::mem::replace(next, *next + child.leaves()))))
}

fn inputs((tree, first): Part<'_>) -> Range<usize> {
    first..first + tree.leaves()
}

//! A graph as text, a line for each node.

use std::fmt::{self, Formatter, Write};

use super::layer::{Activation, Conv, Kind, Layer, Pool, Weights, Window};
use super::{Action, Arg, Block, Graph, Node, Type, ValueId};

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for input in &self.inputs {
            let declared = input.arg.value().map(|value| self.declared(value));
            writeln!(
                f,
                "input {:?} {}",
                input.name,
                declared.unwrap_or_else(|| self.arg(&input.arg))
            )?;
        }
        let states = self.weights.iter().filter_map(|weight| Some((weight, weight.next?)));
        for (state, _) in states.clone() {
            writeln!(f, "state {:?} {}", state.name, self.declared(state.value))?;
        }
        self.nodes(f, &self.nodes, 0)?;
        for (state, next) in states {
            writeln!(f, "next {:?} {}", state.name, self.read(next))?;
        }
        self.outputs
            .iter()
            .try_for_each(|it| writeln!(f, "output {:?} {}", it.name, self.arg(&it.arg)))
    }
}

impl Graph {
    fn nodes(&self, f: &mut Formatter<'_>, nodes: &[Node], depth: usize) -> fmt::Result {
        let indent = "  ".repeat(depth);
        for node in nodes {
            let outputs = listed(node.outputs.iter().map(|&output| self.declared(output)));
            let feeds = node
                .feeds()
                .map(|it| format!("{} from {}", self.declared(it.inner), self.read(it.outer)));
            let action = match &node.action {
                Action::Call { operator, args } => {
                    format!("{}({})", operator.name(), listed(args.iter().map(|arg| self.arg(arg))))
                }
                Action::Layer(layer) => self.layer(layer)?,
                Action::Cond { predicate, .. } => format!("cond({})", self.read(*predicate)),
                Action::While { .. } => format!("while({})", listed(feeds)),
                Action::Repeat(_) => "repeat".to_owned(),
                Action::When { predicate, .. } => format!("when({})", self.read(*predicate)),
                Action::Scan { .. } => format!("scan({})", listed(feeds)),
            };
            writeln!(f, "{indent}{outputs} = {action}  # {}", node.origin.node.escape_debug())?;
            for Block { nodes, results } in node.blocks() {
                self.nodes(f, nodes, depth + 1)?;
                writeln!(f, "{indent}  yield {}", listed(results.iter().map(|it| self.arg(it))))?;
            }
        }
        Ok(())
    }

    fn layer(&self, layer: &Layer) -> Result<String, fmt::Error> {
        let inputs = layer.inputs.iter().map(|input| {
            format!(
                "{}{}",
                self.read(input.value),
                input.table.as_ref().map_or("", |_| " by table")
            )
        });
        let mut text = format!("{}({})", layer.kind, listed(inputs));
        for (name, value) in [("bias", layer.bias), ("residual", layer.residual)] {
            value.map_or(Ok(()), |value| write!(text, " + {name} {}", self.read(value)))?;
        }
        if layer.fixed.is_some() {
            text += " in fixed point";
        }
        if layer.activation != Activation::NONE {
            write!(
                text,
                " then {:?} {}",
                layer.activation.bounds,
                layer.activation.function.name()
            )?;
        }
        Ok(text)
    }

    fn declared(&self, value: ValueId) -> String {
        format!("%{}: {}", value.index(), self.values[value].ty)
    }

    fn read(&self, value: ValueId) -> String {
        match self.values[value].constant {
            Some(_) => format!("constant {}", self.values[value].ty),
            None => format!("%{}", value.index()),
        }
    }

    fn arg(&self, arg: &Arg) -> String {
        match arg {
            Arg::None => "None".to_owned(),
            Arg::Value(value) => self.read(*value),
            Arg::Scalar(scalar) => scalar.to_string(),
            Arg::Size(dim) => format!("{dim:?}"),
            Arg::Str(text) => format!("{text:?}"),
            Arg::List(items) => format!("[{}]", listed(items.iter().map(|item| self.arg(item)))),
        }
    }
}

fn listed(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tensor(ty) => {
                write!(f, "{}{:?}", ty.dtype, ty.dims)?;
                ty.quantized.map_or(Ok(()), |it| {
                    write!(f, "<scale {}, zero point {}>", it.scale as f32, it.zero_point)
                })
            }
            Self::Int(_) => f.write_str("int"),
            Self::Float => f.write_str("float"),
            Self::Bool => f.write_str("bool"),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conv(Conv { window, groups, weights, output_padding, planar }) => {
                let transposed = if output_padding.is_some() { ", transposed" } else { "" };
                let planar = if *planar { ", planar" } else { "" };
                write!(f, "Conv{{{weights}, groups {groups}, {window}{transposed}{planar}}}")
            }
            Self::Linear(weights) => write!(f, "Linear{{{weights}}}"),
            Self::NarrowLinear(it) => {
                let input = if it.input.is_some() { ", input quantized" } else { "" };
                let (format, shape) = (it.format.name(), [it.outputs, it.depth]);
                write!(f, "NarrowLinear{{weights {format}{shape:?}, group {}{input}}}", it.group)
            }
            Self::Pool(Pool { window: Some(window), reduction, .. }) => {
                write!(f, "Pool{{{reduction:?}, {window}}}")
            }
            Self::Pool(Pool { reduction, .. }) => write!(f, "Pool{{{reduction:?}, adaptive}}"),
            Self::Binary(operation) => write!(f, "Binary{{{operation}}}"),
            Self::Table(_) => f.write_str("Table"),
            other => write!(f, "{other:?}"),
        }
    }
}

impl fmt::Display for Weights {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "weights {}", Type::from(self.values.tensor_type()))
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { kernel, stride, dilation, padding } = self;
        write!(
            f,
            "kernel {kernel:?}, stride {stride:?}, dilation {dilation:?}, padding {padding:?}"
        )
    }
}

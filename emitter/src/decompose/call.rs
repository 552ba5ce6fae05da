//! A node of an export, as a decomposition sees it.

use arenite_runtime::{DType, Operator};

use crate::error::{Result, invalid, unsupported};
use crate::graph::{Arg, Builder, Dim, TensorType, Type, ValueId};

/// A call of one of PyTorch's operators. An export leaves out the arguments that have their
/// defaults, so each accessor that can do without one takes its default.
#[derive(Clone)]
pub(crate) struct AtenCall<'a> {
    name: String,
    overload: &'a str,
    args: Vec<(&'a str, Arg)>,
    /// As PyTorch inferred them.
    results: Vec<Type>,
    /// Of the first argument, and of the first result.
    layouts: [Option<Layout>; 2],
    /// The arguments that are [complex](super::complex), each with its place if it is in a list.
    complex: Vec<(&'a str, usize)>,
    gives_complex: bool,
}

/// How PyTorch has a tensor in memory, where its elements leave no gaps.
#[derive(Clone)]
pub(crate) struct Layout {
    /// Its dimensions from the longest stride to the shortest.
    pub(crate) order: Vec<usize>,
    /// Where it starts in its storage, in elements, if that is fixed.
    pub(crate) offset: Option<i64>,
}

impl Layout {
    /// Turns an offset into the storage, if one was given, into an offset into the tensor.
    pub(super) fn relative(&self, offset: Option<&Arg>) -> Result<i64> {
        let Some(offset) = offset else { return Ok(0) };
        let offset = offset.int().ok_or_else(|| not_fixed("offset"))?;
        let relative = self.offset.and_then(|start| offset.checked_sub(start));
        relative.filter(|&offset| offset >= 0).ok_or_else(beyond_its_input)
    }

    /// The same, for a tensor that must be row-major.
    pub(super) fn require_row_major(&self, offset: Option<&Arg>) -> Result<i64> {
        if self.order.is_sorted() { self.relative(offset) } else { Err(beyond_its_input()) }
    }
}

impl<'a> AtenCall<'a> {
    /// `target` is as the export spells it: `torch.ops.aten.add.Tensor`, or `_operator.add`.
    pub(crate) fn new(target: &'a str, args: Vec<(&'a str, Arg)>, results: Vec<Type>) -> Self {
        let (namespace, rest) =
            target.trim_start_matches("torch.ops.").split_once('.').unwrap_or(("", target));
        let (name, overload) = rest.split_once('.').unwrap_or((rest, ""));
        let name =
            if namespace == "aten" { name.to_owned() } else { format!("{namespace}::{name}") };
        Self {
            name,
            overload,
            args,
            results,
            layouts: [None, None],
            complex: Vec::new(),
            gives_complex: false,
        }
    }

    /// A call of one of the runtime's operators.
    pub(super) fn of(operator: &Operator, args: Vec<(&'a str, Arg)>, results: Vec<Type>) -> Self {
        let (name, overload) = operator.name_and_overload();
        Self {
            name: name.trim_start_matches("aten::").to_owned(),
            overload,
            ..Self::new("", args, results)
        }
    }

    pub(crate) fn set_complex(&mut self, arguments: Vec<(&'a str, usize)>, gives_complex: bool) {
        (self.complex, self.gives_complex) = (arguments, gives_complex);
    }

    pub(super) fn complex_arguments(&self) -> &[(&'a str, usize)] {
        &self.complex
    }

    pub(super) fn is_complex(&self, name: &str) -> bool {
        self.complex.iter().any(|(known, _)| *known == name)
    }

    pub(super) fn gives_complex(&self) -> bool {
        self.gives_complex
    }

    /// The same call, with its complex tensors taken for the floats that hold them.
    pub(super) fn on_floats(&self) -> Self {
        Self { complex: Vec::new(), gives_complex: false, ..self.clone() }
    }

    /// The names of the arguments, in order.
    pub(super) fn names(&self) -> impl Iterator<Item = &'a str> {
        self.args.iter().map(|(name, _)| *name)
    }

    /// Says how PyTorch has the first argument and the first result in memory.
    pub(crate) fn set_layouts(&mut self, layouts: [Option<Layout>; 2]) {
        self.layouts = layouts;
    }

    pub(super) fn layout(&self) -> Result<&Layout> {
        self.layouts[0].as_ref().ok_or_else(beyond_its_input)
    }

    pub(super) fn result_layout(&self) -> Result<&Layout> {
        self.layouts[1].as_ref().ok_or_else(beyond_its_input)
    }

    /// Arithmetic on integers wraps in its operands' dtype before it reaches a wider `out=`. Gives
    /// that call, and the wider dtype.
    pub(crate) fn in_its_own_dtype(&self, b: &Builder) -> Option<(Self, DType)> {
        const WRAPPING: &str = "add sub subtract mul multiply neg abs pow square addcmul \
            floor_divide bitwise_not bitwise_left_shift";
        let operands = self.args.iter().filter(|(name, _)| !["alpha", "value"].contains(name));
        let (own, result) = (b.result_type(operands.map(|(_, arg)| arg))?, self.result().ok()?);
        let wraps = WRAPPING.split_whitespace().any(|name| name == self.name);
        (wraps && !own.is_float() && own != result.dtype)
            .then(|| (self.giving([result.with_dtype(own)]), result.dtype))
    }

    /// The same call with one argument set.
    pub(super) fn with(&self, name: &'a str, arg: impl Into<Arg>) -> Self {
        let mut call = self.clone();
        match call.args.iter_mut().find(|(given, _)| *given == name) {
            Some((_, old)) => *old = arg.into(),
            None => call.args.push((name, arg.into())),
        }
        call
    }

    pub(super) fn with_input(&self, input: ValueId) -> Self {
        self.with(self.args.first().map_or("self", |(name, _)| name), input)
    }

    pub(super) fn without(&self, name: &str) -> Self {
        let mut call = self.clone();
        call.args.retain(|(given, _)| *given != name);
        call
    }

    /// The same call with results of other types.
    pub(super) fn giving(&self, results: impl IntoIterator<Item = TensorType>) -> Self {
        Self { results: results.into_iter().map(Type::Tensor).collect(), ..self.clone() }
    }

    /// Converts to the result's dtype each tensor that `converts` picks by its name and its dtype.
    pub(super) fn converted(
        &self,
        b: &mut Builder,
        converts: impl Fn(&str, DType) -> bool,
    ) -> Result<Self> {
        let (dtype, mut call) = (self.result()?.dtype, self.clone());
        for (name, arg) in &mut call.args {
            let picked = arg.values().filter(|&x| b.ty(x).is_ok_and(|ty| converts(name, ty.dtype)));
            for x in picked.collect::<Vec<_>>() {
                let cast = b.cast(x, dtype)?;
                arg.replace_values(&|value| if value == x { cast } else { value }.into());
            }
        }
        Ok(call)
    }

    /// Turns an in-place call such as `add_` or `__ior__` into its twin, and says if it was one.
    pub(crate) fn make_functional(&mut self) -> bool {
        let twin = match self.name.strip_prefix("__i") {
            Some(rest) => Some(format!("__{rest}")),
            None if self.name.ends_with("__") || self.name.contains("::") => None,
            None => self.name.strip_suffix('_').map(str::to_owned),
        };
        twin.map(|twin| self.name = twin).is_some()
    }

    /// Whether it is one of the overloads that ATen has for `out=`.
    pub(crate) fn writes_to_arguments(&self) -> bool {
        !self.name.contains("::")
            && self.overload.split('_').any(|word| ["out", "values"].contains(&word))
    }

    pub(crate) fn add_result(&mut self, ty: TensorType) {
        self.results.push(ty.into());
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn overload(&self) -> &str {
        self.overload
    }

    /// Calls one of the runtime's operators with the very same arguments and result types.
    pub(super) fn forward_to(&self, b: &mut Builder, operator: &str) -> Result<Vec<ValueId>> {
        if !b.has_operator(operator) {
            return Err(unsupported!("arenite has no such operator"));
        }
        b.invoke(operator, Vec::new(), self.args.clone(), self.results.clone())
    }

    /// The same, for an operator with one result.
    pub(super) fn forward_one_to(&self, b: &mut Builder, operator: &str) -> Result<ValueId> {
        self.forward_to(b, operator)?.pop().ok_or_else(|| invalid!("it has no result"))
    }

    pub(crate) fn results(&self) -> &[Type] {
        &self.results
    }

    /// The type of the first result.
    pub(super) fn result(&self) -> Result<TensorType> {
        self.results
            .first()
            .and_then(Type::tensor)
            .cloned()
            .ok_or_else(|| invalid!("it gives no tensor"))
    }

    /// The types of all the results.
    pub(super) fn tensor_results(&self) -> Vec<TensorType> {
        self.results.iter().filter_map(Type::tensor).cloned().collect()
    }

    /// The arguments in order, whatever their names.
    pub(super) fn positional(&self) -> Vec<Arg> {
        self.args.iter().map(|(_, arg)| arg.clone()).collect()
    }

    /// The first argument, which is `self` or `input`.
    pub(super) fn input(&self) -> Result<ValueId> {
        self.args
            .first()
            .and_then(|(_, arg)| arg.value())
            .ok_or_else(|| invalid!("it has no input"))
    }

    /// An argument that was given, and is not `None`.
    pub(super) fn get(&self, name: &str) -> Option<&Arg> {
        self.args
            .iter()
            .find(|(given, arg)| *given == name && *arg != Arg::None)
            .map(|(_, arg)| arg)
    }

    pub(super) fn arg(&self, name: &str) -> Result<Arg> {
        self.get(name).cloned().ok_or_else(|| invalid!("it lacks the argument {name}"))
    }

    pub(super) fn arg_or(&self, name: &str, default: impl Into<Arg>) -> Arg {
        self.get(name).cloned().unwrap_or_else(|| default.into())
    }

    pub(super) fn tensor(&self, name: &str) -> Result<ValueId> {
        self.optional_tensor(name).ok_or_else(|| invalid!("it lacks the tensor {name}"))
    }

    pub(super) fn optional_tensor(&self, name: &str) -> Option<ValueId> {
        self.get(name)?.value()
    }

    pub(super) fn tensors(&self, name: &str) -> Result<Vec<ValueId>> {
        Ok(self.arg(name)?.values().collect())
    }

    pub(super) fn int(&self, name: &str) -> Result<i64> {
        self.arg(name)?.int().ok_or_else(|| not_fixed(name))
    }

    pub(super) fn int_or(&self, name: &str, default: i64) -> Result<i64> {
        self.arg_or(name, default).int().ok_or_else(|| not_fixed(name))
    }

    pub(super) fn ints(&self, name: &str) -> Result<Vec<i64>> {
        self.arg(name)?.ints().ok_or_else(|| not_fixed(name))
    }

    /// An integer for each of `count` dimensions, where one may stand for all.
    pub(super) fn ints_or(&self, name: &str, count: usize, default: &[i64]) -> Result<Vec<i64>> {
        let given = self.arg_or(name, default).ints().ok_or_else(|| not_fixed(name))?;
        match if given.is_empty() { default } else { &given } {
            &[all] => Ok(vec![all; count]),
            each if each.len() == count => Ok(each.to_vec()),
            _ => Err(invalid!("{name} needs {count} integers")),
        }
    }

    pub(super) fn float_or(&self, name: &str, default: f64) -> Result<f64> {
        self.arg_or(name, default)
            .scalar()
            .map(|scalar| scalar.to_f64())
            .ok_or_else(|| not_fixed(name))
    }

    pub(crate) fn flag(&self, name: &str, default: bool) -> bool {
        self.get(name).and_then(Arg::scalar).map_or(default, |scalar| scalar.to_bool())
    }

    pub(super) fn string(&self, name: &str) -> Option<&str> {
        match self.get(name)? {
            Arg::Str(text) => Some(text),
            _ => None,
        }
    }

    /// An integer that may be dynamic.
    pub(super) fn size(&self, b: &Builder, name: &str) -> Result<Dim> {
        b.size_of(&self.arg(name)?).ok_or_else(|| not_fixed(name))
    }
}

fn not_fixed(name: &str) -> crate::Error {
    unsupported!("its argument {name} is only known at run time")
}

fn beyond_its_input() -> crate::Error {
    unsupported!("it depends on how its input lies in memory; give it a contiguous clone")
}

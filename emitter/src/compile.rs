//! The whole way from graphs to a program.

use std::collections::BTreeSet;
use std::{fmt, io};

use arenite_runtime::format::fields::{FORMAT_KEY, FORMAT_VERSION};
use arenite_runtime::limits::MAX_MEMORY_BYTES;
use arenite_runtime::{Operator, OperatorSet, ops};

use crate::error::{Error, Result, invalid};
use crate::image::{Instruction, Program, Value};
use crate::lower::{Lowered, lower};
use crate::passes::Optimized;
use crate::place::{Memory, Placement, place};
use crate::state::{SharedState, StateSharing, States};
use crate::verify::{Verdict, verify};
use crate::{
    Bank, FloatLayer, Graph, Notes, QuantizedIo, Ram, Stream, Streaming, bands, banks, budget,
    emit, passes,
};

/// What a program is made for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// Only the operators of stock ExecuTorch, so that both runtimes can run it.
    #[default]
    Portable,
    /// The least time on arenite's runtime.
    Host,
    /// The least RAM and flash on arenite's runtime.
    Mcu,
}

/// How to compile.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// What the program is made for.
    pub target: Target,
    /// The operators that the program may call.
    pub operators: OperatorSet<'static>,
    /// The memories to plan into, best first: the hottest tensors go to the first, and the rest
    /// spill. With none, there is one of whatever size it takes.
    pub banks: Vec<Bank>,
    /// A budget of RAM. To meet it, chains of layers run a row at a time, with the same bits.
    pub ram: Option<Ram>,
    /// Makes the program take its first input in pieces. One that is fed has the least RAM, unless
    /// it is given a budget.
    pub stream: Option<Stream>,
    /// Whether to note the [budgets](crate::Budget) that the model can meet, even if it needs no bands.
    pub list_budgets: bool,
    /// Which ways of saving memory the planner may use.
    pub planning: arenite_planner::Options,
    /// Whether the inputs that the model quantizes, and the outputs that it dequantizes, are integers
    /// instead. [`Compiled::quantized_io`] gives their scales. It is an error if there are none.
    pub quantized_io: bool,
    /// Whether buffers of one name in several methods are one. [`Compiled::shared_state`] lists them.
    pub state: StateSharing,
    /// Whether it is an error for a layer to run in floats.
    pub require_integer: bool,
    /// One of [`Options::stages`], after which [`Compiled::printed`] has each graph as text.
    pub print_after: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            target: Target::default(),
            operators: ops::ALL,
            banks: Vec::new(),
            ram: None,
            stream: None,
            list_budgets: false,
            planning: Default::default(),
            quantized_io: false,
            state: StateSharing::default(),
            require_integer: false,
            print_after: None,
        }
    }
}

impl Options {
    /// The names of the compiler's stages, in their order.
    pub fn stages() -> impl Iterator<Item = &'static str> + Clone {
        passes::stage_names()
    }

    /// Gives every tensor bytes of its own and erases no step, as a reference for other plans.
    #[must_use]
    pub fn without_reuse(mut self) -> Self {
        let planning = &mut self.planning;
        (planning.reuse, planning.erase, planning.in_place) = (false, false, false);
        self
    }
}

/// Something to know about a program that is nonetheless right.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Warning {
    /// A portable program calls these operators, which stock ExecuTorch lacks.
    NotInStock(Vec<String>),
    /// A lifted program lacks the initial value of the state with this name.
    NoInitialValue(String),
    /// The lifted method with this name had inputs or outputs in another dim order.
    NowRowMajor(String),
    /// These layers of a quantized model run in floats.
    FloatLayers(Vec<FloatLayer>),
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotInStock(operators) => write!(
                f,
                "stock ExecuTorch has no kernel for {}, so only arenite can run this program",
                operators.join(", ")
            ),
            Self::NoInitialValue(state) => write!(
                f,
                "the program lacks the initial value of its state {state:?}, which therefore \
                 starts at zero; to keep that value, compile the model's .pt2"
            ),
            Self::FloatLayers(layers) => f.write_str(&FloatLayer::summary(layers)),
            Self::NowRowMajor(method) => write!(
                f,
                "the channels-last inputs and outputs of {method:?} are now row-major; \
                 under stock ExecuTorch, give it contiguous tensors"
            ),
        }
    }
}

/// What a method takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Footprint {
    /// The bytes of all its arenas together.
    pub arena_bytes: u64,
    /// Its number of instructions.
    pub instructions: usize,
}

impl Footprint {
    pub(crate) fn new(arenas: impl Iterator<Item = u64>, instructions: usize) -> Self {
        Self { arena_bytes: arenas.fold(0, u64::saturating_add), instructions }
    }
}

/// A program that is ready to be written. Its weights are still wherever they came from.
#[derive(Debug)]
pub struct Compiled {
    program: Program,
    /// By method.
    quantized_io: Vec<QuantizedIo>,
    shared_state: Vec<SharedState>,
    streaming: Option<Streaming>,
    printed: String,
    warnings: Vec<Warning>,
}

impl Compiled {
    /// Writes the `.pte`, one weight at a time. The same graphs always give the same bytes.
    pub fn write_to(&self, out: impl io::Write) -> io::Result<()> {
        self.program.write_to(out)
    }

    /// The `.pte`.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.program.to_bytes()
    }

    /// What the user should know about it.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// The state that several of its methods have.
    pub fn shared_state(&self) -> &[SharedState] {
        &self.shared_state
    }

    /// When its outputs are ready, if it takes a [`Stream`].
    pub fn streaming(&self) -> Option<&Streaming> {
        self.streaming.as_ref()
    }

    /// What [`Options::print_after`] asked for.
    pub fn printed(&self) -> &str {
        &self.printed
    }

    /// What each of its methods takes.
    pub fn footprints(&self) -> impl Iterator<Item = Footprint> {
        let methods = self.program.methods.iter();
        methods.map(|it| Footprint::new(it.arenas.iter().copied(), it.instructions.len()))
    }

    /// Each method's name, and its inputs and outputs that are quantized.
    pub fn quantized_io(&self) -> impl Iterator<Item = (&str, &QuantizedIo)> {
        self.program.methods.iter().map(|method| method.name.as_str()).zip(&self.quantized_io)
    }

    /// The program as plain data, for tests to take apart.
    #[doc(hidden)]
    pub fn into_image(self) -> Program {
        self.program
    }
}

/// Plans each graph, and makes it the method of that name in one program.
///
/// Equal weights are stored once. State is shared by name, in an arena that every method has.
/// The program is [verified](crate::verify) before it is given out.
pub fn compile(
    methods: impl IntoIterator<Item = (impl AsRef<str>, Graph)>,
    options: &Options,
) -> Result<Compiled> {
    let mut graphs: Vec<(String, Graph)> = Vec::new();
    for (name, graph) in methods {
        let name = name.as_ref();
        if graphs.iter().any(|(earlier, _)| earlier == name) {
            return Err(invalid!("two methods are named {name:?}; give each its own name"));
        }
        graphs.push((name.to_owned(), graph));
    }
    if graphs.is_empty() {
        return Err(invalid!("a program needs at least one method"));
    }
    let states = States::of(&mut graphs, options)?;
    let quantized_io: Vec<_> = graphs.iter().map(|(_, graph)| graph.quantized.clone()).collect();
    if options.quantized_io && !quantized_io.iter().any(QuantizedIo::has_inputs_or_outputs) {
        return Err(Error::NoQuantizedIo);
    } else if options.require_integer
        && !graphs.iter().any(|(_, graph)| passes::is_quantized(graph))
    {
        return Err(Error::NotQuantized);
    }
    if let (Some(stream), [_, _, ..]) = (options.stream, &graphs[..]) {
        return Err(stream.refused("there are several methods; compile the one that streams alone"));
    }
    let (mut names, mut methods, mut printed) = (Vec::new(), Vec::new(), String::new());
    for (name, graph) in graphs {
        let mut optimized = passes::optimize(graph, options)?;
        if let Some(stream) = options.stream {
            optimized.graph = bands::in_pieces(optimized.graph, stream, options.target)?;
            optimized.others.clear();
        }
        printed.extend(optimized.printed.iter().map(|text| format!("method {name:?}\n{text}")));
        if options.require_integer && !optimized.graph.float_layers.is_empty() {
            return Err(Error::NotInteger(optimized.graph.float_layers));
        }
        names.push(name);
        methods.push(optimized);
    }
    let float_layers: Vec<_> =
        methods.iter().flat_map(|it| it.graph.float_layers.clone()).collect();
    let streaming = methods[0].graph.streaming.clone();
    let assemble = |methods| assemble(&names, methods, &quantized_io, &states, options);
    let program = budget::fit(methods, options, assemble)?;
    let called = operators_called(&program, options)?;
    prove(&program, options)?;
    let floats = Some(float_layers).filter(|layers| !layers.is_empty());
    let warnings = not_in_stock(&called, options)
        .into_iter()
        .chain(floats.map(Warning::FloatLayers))
        .collect();
    let shared_state = states.into_shared();
    Ok(Compiled { program, quantized_io, shared_state, streaming, printed, warnings })
}

/// Plans each method, and writes it into one program.
fn assemble(
    names: &[String],
    methods: Vec<Optimized>,
    quantized_io: &[QuantizedIo],
    states: &States,
    options: &Options,
) -> Result<Program> {
    let memory = &memory_for(&states.including(&methods[0].graph), methods.len(), options)?;
    let float_layers: Vec<_> = methods.iter().map(|it| it.graph.float_layers.clone()).collect();
    let streaming = methods[0].graph.streaming.clone();
    let planned = methods.into_iter().map(|method| plan(method, memory, options));
    let planned = planned.collect::<Result<Vec<_>>>()?;
    check_names_in_rules(memory, planned.iter().map(|(lowered, _)| lowered))?;

    let mut program = Program::default();
    program.named_data.push((FORMAT_KEY.to_owned(), FORMAT_VERSION.to_le_bytes().to_vec()));
    for (nth, (name, (lowered, placement))) in names.iter().zip(&planned).enumerate() {
        let (mut method, notes, witnesses) = emit::emit(name, lowered, placement)?;
        for value in &mut method.values {
            if let (Value::Tensor(tensor), Target::Portable) = (value, options.target) {
                tensor.hides_data = tensor.name.as_ref().is_some_and(|name| states.is_shared(name));
            }
        }
        let notes = Notes {
            quantized: quantized_io[nth].clone(),
            float_layers: float_layers[nth].clone(),
            streaming: streaming.clone(),
            ..notes
        };
        program.named_data.extend(notes.quantized.to_named_data(&method));
        program.methods.push(method);
        program.named_data.extend(witnesses);
        program.named_data.push(notes.to_named_data(name));
    }
    Ok(program)
}

fn memory_for(states: &States, methods: usize, options: &Options) -> Result<Memory> {
    // Stock ExecuTorch and firmware give all methods the same arenas, so another's would overwrite it.
    let is_apart = methods > 1 && !states.is_empty();
    let banks = banks::complete(&options.banks, is_apart)?;
    let state =
        banks.iter().find(|bank| bank.state).map(|bank| states.lay_out(bank)).transpose()?;
    Ok(Memory { banks, state })
}

/// Plans each candidate for the graph, and keeps the smallest. The first wins a tie.
fn plan(
    Optimized { graph, others, .. }: Optimized,
    memory: &Memory,
    options: &Options,
) -> Result<(Lowered, Placement)> {
    let attempt = |graph| {
        let lowered = lower(graph)?;
        place(&lowered, memory, options).map(|placement| (lowered, placement))
    };
    let cost = |outcome: &Result<(Lowered, Placement)>| match outcome {
        Ok((_, placement)) => (0, placement.bytes()),
        Err(Error::DoesNotFit { shortfall, .. }) => (1, *shortfall),
        Err(_) => (2, 0),
    };
    let better = |best, other| if cost(&other) < cost(&best) { other } else { best };
    let (lowered, placement) = others.into_iter().map(attempt).fold(attempt(graph), better)?;
    match placement.bytes() {
        ..=MAX_MEMORY_BYTES => Ok((lowered, placement)),
        bytes => Err(Error::PastLimit(format!(
            "its arenas would take {bytes} bytes, past the limit of {} GiB; lower its bounds",
            MAX_MEMORY_BYTES >> 30
        ))),
    }
}

fn check_names_in_rules<'m>(
    memory: &Memory,
    methods: impl Iterator<Item = &'m Lowered> + Clone,
) -> Result<()> {
    for name in memory.banks.iter().flat_map(|bank| bank.pin.iter().chain(&bank.bar)) {
        if methods.clone().all(|method| method.tensors_named(std::slice::from_ref(name)).is_empty())
        {
            return Err(invalid!(
                "no tensor in an arena is named {name:?}; `arenite inspect --json` lists them"
            ));
        }
    }
    Ok(())
}

/// Verifies the bytes that would be written, but for the weights, which have no bearing on it.
fn prove(program: &Program, options: &Options) -> Result<()> {
    let bytes = program.to_bytes_without_weights();
    let report = arenite_runtime::Program::parse(&bytes)
        .and_then(|written| verify(&written, options.operators))
        .map_err(|error| Error::Unproved(error.to_string()))?;
    match report.verdict {
        Verdict::Proved => Ok(()),
        Verdict::Unknown => Err(Error::PastLimit(report.unknown.join("; "))),
        Verdict::Assumed | Verdict::Violation => Err(Error::Unproved(report.to_string())),
    }
}

/// In the order of their names. Each must be among those that the options allow.
fn operators_called(program: &Program, options: &Options) -> Result<Vec<&'static Operator>> {
    let instructions = program.methods.iter().flat_map(|method| &method.instructions);
    let names = instructions.filter_map(|instruction| match instruction {
        Instruction::Kernel { operator, .. } => Some(operator.as_str()),
        _ => None,
    });
    let find = |full: &str| {
        let (name, overload) = full.split_once('.').unwrap_or((full, ""));
        Operator::find(options.operators, name, overload)
            .ok_or_else(|| invalid!("the program calls {full}; add it to `Options::operators`"))
    };
    BTreeSet::from_iter(names).into_iter().map(find).collect()
}

fn not_in_stock(called: &[&Operator], options: &Options) -> Option<Warning> {
    let lacking = called.iter().filter(|operator| !operator.is_in_stock());
    let names: Vec<_> = lacking.map(|operator| operator.name().to_owned()).collect();
    (options.target == Target::Portable && !names.is_empty()).then_some(Warning::NotInStock(names))
}

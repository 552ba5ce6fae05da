//! An embedded program as Rust. Text from the program appears only in string literals.

use std::io::{Result, Write};

use arenite_runtime::{DType, Scalar};

use super::survey::{Arena, ByWidth, Embedded, End};

/// An included file cannot allow this once for all its items, and few firmwares use them all.
const ITEM: &str = "#[allow(dead_code)]\npub";
const RUNTIME: &str = "::arenite_runtime";
const BYTES_IN_A_LINE: usize = 24;

pub(super) fn write(embedded: &Embedded, out: &mut dyn Write) -> Result<()> {
    writeln!(out, "// Written by arenite {}. Do not edit.\n", env!("CARGO_PKG_VERSION"))?;
    write_sizes(embedded, out)?;
    write_ends(embedded, out)?;
    write_operators(embedded, out)?;
    write_functions(embedded, out)?;

    writeln!(out, "/// The bytes of the `.pte`. They take no flash unless something reads them.")?;
    write_bytes(&format!("{ITEM} static PROGRAM"), &embedded.program, out)?;
    embedded.bound.iter().try_for_each(|bound| write_bytes("static BOUND", bound, out))
}

fn write_bytes(item: &str, bytes: &[u8], out: &mut dyn Write) -> Result<()> {
    writeln!(out, "{item}: &[u8] = &{RUNTIME}::Aligned(*b\"\\")?;
    for line in bytes.chunks(BYTES_IN_A_LINE) {
        line.iter().try_for_each(|byte| write!(out, "\\x{byte:02x}"))?;
        writeln!(out, "\\")?;
    }
    writeln!(out, "\").0;")
}

fn write_sizes(embedded: &Embedded, out: &mut dyn Write) -> Result<()> {
    let by_width = |ByWidth { narrow, wide }| match narrow == wide {
        true => narrow.to_string(),
        false => format!("if usize::BITS == 32 {{ {narrow} }} else {{ {wide} }}"),
    };
    let arenas: Vec<_> = embedded.arenas.iter().map(|arena| arena.bytes).collect();
    let (count, total) = (arenas.len(), embedded.arena_bytes());
    let (tables, scratch) = (by_width(embedded.table_bytes), by_width(embedded.scratch_bytes));
    writeln!(
        out,
        "\
/// The size of each arena.
{ITEM} const ARENA_BYTES: [usize; {count}] = {arenas:?};
/// The size of the tables.
{ITEM} const TABLE_BYTES: usize = {tables};
/// The size of the kernels' scratch.
{ITEM} const SCRATCH_BYTES: usize = {scratch};
/// All of those together.
{ITEM} const RAM_BYTES: usize = TABLE_BYTES + SCRATCH_BYTES + {total};
"
    )
}

fn write_ends(embedded: &Embedded, out: &mut dyn Write) -> Result<()> {
    if let Some(streaming) = &embedded.streaming {
        writeln!(out, "/// The model streams: {streaming}.")?;
        writeln!(out, "{ITEM} const CALLS_UNTIL_READY: usize = {};", streaming.calls)?;
    }
    for (side, ends) in [("Input", &embedded.inputs), ("Output", &embedded.outputs)] {
        for (position, end) in ends.iter().enumerate() {
            let constant = format!("{ITEM} const {}_{position}", side.to_uppercase());
            let fixed = match end {
                End::Tensor { name, dtype, shape } => {
                    let (end, element) = (format!("{RUNTIME}::firmware::{side}"), element(*dtype));
                    writeln!(out, "/// {side} {position}: `{dtype}{shape:?}`.")?;
                    writeln!(out, "{constant}: {end}<{element}> =")?;
                    writeln!(out, "    {end}::new({position}, {name:?}, &{shape:?});")?;
                    continue;
                }
                _ if side == "Output" => continue,
                End::Scalar(Scalar::Float(x)) => {
                    format!("Scalar({RUNTIME}::Scalar::Float(f64::from_bits({:#x})))", x.to_bits())
                }
                End::Scalar(scalar) => format!("Scalar({RUNTIME}::Scalar::{scalar:?})"),
                End::Str(text) => format!("Str({text:?})"),
                End::None => "None".to_owned(),
            };
            writeln!(out, "/// Input {position} was fixed at export. Give this to `set_input`.")?;
            writeln!(out, "{constant}: {RUNTIME}::EValue<'static> = {RUNTIME}::EValue::{fixed};")?;
        }
    }
    writeln!(out)
}

fn element(dtype: DType) -> String {
    let name = format!("{dtype:?}").to_lowercase();
    match dtype {
        DType::Bool => format!("{RUNTIME}::Bool"),
        DType::F16 | DType::BF16 => format!("{RUNTIME}::firmware::half::{name}"),
        _ => name,
    }
}

fn write_operators(embedded: &Embedded, out: &mut dyn Write) -> Result<()> {
    writeln!(out, "/// The operators that the firmware links.")?;
    writeln!(out, "{ITEM} static OPERATORS: {RUNTIME}::OperatorSet<'static> = &[&[")?;
    for operator in &embedded.operators {
        writeln!(out, "    {RUNTIME}::firmware::operator({:?}),", operator.name())?;
    }
    match &embedded.own_operators {
        Some((_, path)) => writeln!(out, "], {path}];\n")?,
        None => writeln!(out, "]];\n")?,
    }
    for dtype in &embedded.dtypes {
        writeln!(
            out,
            "const _: () = assert!(\n    {RUNTIME}::DType::{dtype:?}.is_linked(),\n    \
             \"the model has {dtype} tensors; add `{dtype}` to the features of arenite-runtime\"\n);"
        )?;
    }
    writeln!(out)
}

fn write_functions(embedded: &Embedded, out: &mut dyn Write) -> Result<()> {
    let arena = |(position, Arena { align, section, .. }): (usize, &Arena)| {
        let section = section.as_ref().map(|name| format!(", section = {name:?}"));
        let place = format!("align = {align}{}", section.unwrap_or_default());
        format!("\n            reserve!([u8 = 0; ARENA_BYTES[{position}]], {place})?,")
    };
    let arenas: String = embedded.arenas.iter().enumerate().map(arena).collect();
    let (method, count, align) =
        (&embedded.method, embedded.arenas.len(), arenite_runtime::ALIGNMENT);
    let (into, parse) = match embedded.bound {
        Some(_) => ("into_bound", "format::bound::parse(BOUND)"),
        None => ("into_method", "Program::parse(PROGRAM)?.method(METHOD)"),
    };
    writeln!(
        out,
        "\
/// The name of the method that `load` loads.
{ITEM} const METHOD: &str = {method:?};

/// Loads the method into its static memory. That is given out once.
{ITEM} fn load() -> ::core::result::Result<{RUNTIME}::Method<'static>, {RUNTIME}::LoadError> {{
    // By reference, since each move of it would take more stack.
    memory()?.{into}(method().as_ref().map_err(|error| *error)?)
}}

/// The method as the program describes it.
#[inline(never)]
{ITEM} fn method() -> ::core::result::Result<{RUNTIME}::MethodMeta<'static>, {RUNTIME}::LoadError> {{
    {RUNTIME}::{parse}
}}

/// The static memory, to load several methods or programs in turn. It is given out once.
{ITEM} fn memory() -> ::core::result::Result<{RUNTIME}::firmware::Memory<{count}>, {RUNTIME}::LoadError> {{
    use ::core::mem::MaybeUninit;
    use {RUNTIME}::reserve;

    Ok({RUNTIME}::firmware::Memory::new(
        [{arenas}
        ],
        reserve!([MaybeUninit<u8> = MaybeUninit::uninit(); TABLE_BYTES], align = {align})?,
        reserve!([u8 = 0; SCRATCH_BYTES], align = {align})?,
        OPERATORS,
    ))
}}

/// Checks that a program which arrived later is whole, that it fits the memory and the operators,
/// and that it has the same inputs and outputs. This disturbs no method that is loaded.
/// Unless `embed` left some spare, only a program that needs no more than this one fits.
{ITEM} fn check_update(
    bytes: &[u8],
) -> ::core::result::Result<{RUNTIME}::MethodMeta<'_>, {RUNTIME}::firmware::UpdateError<'_>> {{
    let capacity = {RUNTIME}::firmware::Capacity {{
        original: &method()?,
        kernels: {RUNTIME}::firmware::Kernels::Groups(OPERATORS),
        arena_bytes: &ARENA_BYTES,
        table_bytes: TABLE_BYTES,
        scratch_bytes: SCRATCH_BYTES,
    }};
    capacity.check_update(bytes)
}}
"
    )
}

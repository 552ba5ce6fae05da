//! An embedded program as C. Text from the program appears only in string literals.

use std::io::{Result, Write};
use std::path::Path;

use arenite_runtime::ALIGNMENT;
use arenite_runtime::firmware::{MAX_C_ARENAS, c_symbol};

use super::EmbedError;
use super::survey::{Arena, ByWidth, Embedded, End};

const BYTES_IN_A_LINE: usize = 16;

/// A header and its source.
pub(super) struct Files<'e> {
    embedded: &'e Embedded,
    header: String,
    /// What the variables' names start with.
    lower: String,
    /// What the macros' names start with.
    upper: String,
}

impl<'e> Files<'e> {
    pub(super) fn new(
        embedded: &'e Embedded,
        header: &Path,
    ) -> std::result::Result<Self, EmbedError> {
        let header = header.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
        if !header.chars().all(is_plain) || header.eq_ignore_ascii_case("arenite.h") {
            return Err(EmbedError::BadHeaderName(header));
        } else if let Some((operator, _)) = &embedded.own_operators {
            return Err(EmbedError::OwnOperator(operator.clone()));
        } else if embedded.arenas.len() > MAX_C_ARENAS {
            return Err(EmbedError::TooManyArenas(embedded.arenas.len()));
        }
        let mut lower = header.strip_suffix(".h").unwrap_or(&header).replace(['.', '-'], "_");
        if !lower.starts_with(|first: char| first.is_ascii_alphabetic()) {
            lower.insert_str(0, "model_");
        }
        Ok(Self { embedded, header, upper: lower.to_uppercase(), lower })
    }

    pub(super) fn write_header(&self, out: &mut dyn Write) -> Result<()> {
        let Self { embedded, lower, upper, .. } = self;
        let dtypes: Vec<_> = embedded.dtypes.iter().map(|dtype| dtype.name()).collect();
        writeln!(out, "{}", preamble())?;
        writeln!(out, "#ifndef ARENITE_EMBEDDED_{upper}\n#define ARENITE_EMBEDDED_{upper}\n")?;
        writeln!(out, "#include \"arenite.h\"\n")?;
        writeln!(out, "/* The library needs the dtypes {}. */\n", dtypes.join(", "))?;

        writeln!(out, "#define {upper}_PROGRAM_BYTES {}", embedded.program.len())?;
        for (position, arena) in embedded.arenas.iter().enumerate() {
            writeln!(out, "#define {upper}_ARENA_{position}_BYTES {}", arena.bytes)?;
        }
        for (piece, ByWidth { narrow, wide }) in
            [("TABLE", embedded.table_bytes), ("SCRATCH", embedded.scratch_bytes)]
        {
            let bytes = format!("(UINTPTR_MAX == UINT32_MAX ? {narrow} : {wide})");
            writeln!(out, "#define {upper}_{piece}_BYTES {bytes}")?;
        }
        let others = format!("{upper}_TABLE_BYTES + {upper}_SCRATCH_BYTES");
        writeln!(out, "#define {upper}_RAM_BYTES ({} + {others})\n", embedded.arena_bytes())?;

        if let Some(streaming) = &embedded.streaming {
            writeln!(out, "/* The model streams: {streaming}. */")?;
            writeln!(out, "#define {upper}_CALLS_UNTIL_READY {}\n", streaming.calls)?;
        }
        for (side, ends) in [("INPUT", &embedded.inputs), ("OUTPUT", &embedded.outputs)] {
            for (position, end) in ends.iter().enumerate() {
                let End::Tensor { name, dtype, shape } = end else { continue };
                let (end, elements) = (format!("{upper}_{side}_{position}"), shape.iter());
                writeln!(out, "/* {dtype}{shape:?} */")?;
                writeln!(out, "#define {end}_NAME {}", literal(name))?;
                writeln!(out, "#define {end}_ELEMENTS {}", elements.product::<usize>())?;
            }
        }
        writeln!(
            out,
            "
#ifdef __cplusplus
extern \"C\" {{
#endif

/* The program, its operators and its static memory, for arenite_load. */
extern const arenite_config {lower}_config;

/* The same with no arenas. Copy it, and give it your own. */
extern const arenite_config {lower}_config_without_arenas;

#ifdef __cplusplus
}}
#endif

#endif"
        )
    }

    pub(super) fn write_source(&self, out: &mut dyn Write) -> Result<()> {
        let Self { embedded, header, lower, upper } = self;
        writeln!(out, "{}\n#include \"{header}\"\n", preamble())?;
        self.write_operators(out)?;

        let mut arenas = Vec::new();
        for (position, Arena { align, section, .. }) in embedded.arenas.iter().enumerate() {
            let (name, bytes) = (format!("arena_{position}"), format!("ARENA_{position}"));
            if let Some(section) = section {
                writeln!(out, "__attribute__((section({})))", literal(section))?;
            }
            arenas.push(self.write_buffer(&name, &bytes, *align, out)?);
        }
        let tables = self.write_buffer("tables", "TABLE", ALIGNMENT as u64, out)?;
        let scratch = self.write_buffer("scratch", "SCRATCH", ALIGNMENT as u64, out)?;

        writeln!(out, "\nstatic _Alignas({ALIGNMENT}) const uint8_t program[] = {{")?;
        for line in embedded.program.chunks(BYTES_IN_A_LINE) {
            line.iter().try_for_each(|byte| write!(out, "{byte},"))?;
            writeln!(out)?;
        }
        let arenas = if arenas.is_empty() { "{NULL, 0}".to_owned() } else { arenas.join(", ") };
        writeln!(out, "}};")?;
        for (name, arenas) in [("config", &*arenas), ("config_without_arenas", "{NULL, 0}")] {
            writeln!(
                out,
                "
const arenite_config {lower}_{name} = {{
    .program = program,
    .program_bytes = {upper}_PROGRAM_BYTES,
    .method = {method},
    .operators = operators,
    .arenas = {{{arenas}}},
    .tables = {tables},
    .scratch = {scratch},
}};",
                method = literal(&embedded.method)
            )?;
        }
        Ok(())
    }

    fn write_operators(&self, out: &mut dyn Write) -> Result<()> {
        let symbols = self.embedded.operators.iter().map(|it| String::from_iter(c_symbol(it)));
        let dtypes =
            self.embedded.dtypes.iter().map(|it| format!("arenite_library_with_{}", it.name()));
        for symbol in symbols.clone().chain(dtypes.clone()) {
            writeln!(out, "extern const arenite_operator {symbol};")?;
        }
        writeln!(out, "\nstatic const arenite_operator *const operators[] = {{")?;
        symbols.clone().try_for_each(|symbol| writeln!(out, "    &{symbol},"))?;
        writeln!(
            out,
            "    NULL,\n    /* Never read. A library that lacks a dtype then fails to link. */"
        )?;
        dtypes.clone().try_for_each(|symbol| writeln!(out, "    &{symbol},"))?;
        writeln!(out, "}};\n")
    }

    /// Declares an array, and gives the `arenite_buffer` for it. C has no array without elements.
    fn write_buffer(
        &self,
        name: &str,
        size: &str,
        align: u64,
        out: &mut dyn Write,
    ) -> Result<String> {
        let size = format!("{}_{size}_BYTES", self.upper);
        writeln!(out, "static _Alignas({align}) uint8_t {name}[{size} > 0 ? {size} : 1];")?;
        Ok(format!("{{{name}, {size}}}"))
    }
}

fn preamble() -> String {
    format!("/* Written by arenite {}. Do not edit. */\n", env!("CARGO_PKG_VERSION"))
}

/// All but a few plain letters are in octal, which rules out trigraphs, comments and line breaks.
fn literal(text: &str) -> String {
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b" _.,-".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", String::from_iter(text.bytes().map(escape)))
}

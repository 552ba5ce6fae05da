//! An embedded program as C. Text from the program appears only in string literals.

use std::io::{Result, Write};
use std::path::Path;

use arenite_runtime::ALIGNMENT;
use arenite_runtime::firmware::{MAX_C_ARENAS, c_symbol};

use super::EmbedError;
use super::survey::{ByWidth, Embedded, End};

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
        // `all` would define the library's `arenite_all_operators`.
        let is_taken = header.eq_ignore_ascii_case("arenite.h") || header == "all.h";
        if !header.chars().all(is_plain) || is_taken {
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

        writeln!(out, "#define {upper}_PROGRAM_BYTES {}", embedded.flash().len())?;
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
        writeln!(out, "\n#ifdef __cplusplus\nextern \"C\" {{\n#endif")?;
        writeln!(out, "extern const uint8_t arenite_{lower}_program[];")?;
        writeln!(out, "extern const arenite_operator *const arenite_{lower}_operators[];")?;
        for buffer in self.buffers() {
            writeln!(out, "extern uint8_t {}[];", buffer.name)?;
        }
        writeln!(out, "#ifdef __cplusplus\n}}\n#endif")?;
        self.write_configs(out)?;
        writeln!(out, "\n#endif")
    }

    /// They are in the header so that the compiler sees which loader they need. C++ has no
    /// designators before 2020.
    fn write_configs(&self, out: &mut dyn Write) -> Result<()> {
        let Self { embedded, lower, upper, .. } = self;
        let buffers: Vec<_> =
            self.buffers().map(|it| format!("{{{}, {}}}", it.name, it.size)).collect();
        let (arenas, others) = buffers.split_at(embedded.arenas.len());
        let (method, others) = (literal(&embedded.method), others.join(", "));
        let bound = if embedded.bound.is_some() {
            format!("arenite_{lower}_program")
        } else {
            "NULL".into()
        };
        for (about, name, arenas) in [
            ("The program, its operators and its static memory, for arenite_load", "", arenas),
            ("The same with no arenas. Copy it, and give it your own", "_without_arenas", &[]),
        ] {
            let arenas = if arenas.is_empty() { "{NULL, 0}".into() } else { arenas.join(", ") };
            writeln!(
                out,
                "
/* {about}. */
static const arenite_config {lower}_config{name} = {{
    arenite_{lower}_program, {upper}_PROGRAM_BYTES, {method}, arenite_{lower}_operators,
    {{{arenas}}},
    {others},
    false, {bound},
}};"
            )?;
        }
        Ok(())
    }

    pub(super) fn write_source(&self, out: &mut dyn Write) -> Result<()> {
        let Self { embedded, header, lower, .. } = self;
        writeln!(out, "{}\n#include \"{header}\"\n", preamble())?;
        self.write_operators(out)?;
        for Buffer { name, size, align, section } in self.buffers() {
            if let Some(section) = section {
                writeln!(out, "__attribute__((section({})))", literal(section))?;
            }
            // C has no array without elements.
            writeln!(out, "_Alignas({align}) uint8_t {name}[{size} > 0 ? {size} : 1];")?;
        }
        writeln!(out, "\n_Alignas({ALIGNMENT}) const uint8_t arenite_{lower}_program[] = {{")?;
        for line in embedded.flash().chunks(BYTES_IN_A_LINE) {
            line.iter().try_for_each(|byte| write!(out, "{byte},"))?;
            writeln!(out)?;
        }
        writeln!(out, "}};")
    }

    /// The arenas, then the tables and the scratch.
    fn buffers(&self) -> impl Iterator<Item = Buffer<'_>> {
        let buffer = |piece: &str, align, section| Buffer {
            name: format!("arenite_{}_{}", self.lower, piece.to_lowercase()),
            size: format!("{}_{piece}_BYTES", self.upper),
            align,
            section,
        };
        let arenas = self.embedded.arenas.iter().enumerate().map(move |(position, arena)| {
            buffer(&format!("ARENA_{position}"), arena.align, arena.section.as_deref())
        });
        arenas.chain(["TABLE", "SCRATCH"].map(|piece| buffer(piece, ALIGNMENT as u64, None)))
    }

    fn write_operators(&self, out: &mut dyn Write) -> Result<()> {
        let symbols = self.embedded.operators.iter().map(|it| String::from_iter(c_symbol(it)));
        let dtypes =
            self.embedded.dtypes.iter().map(|it| format!("arenite_library_with_{}", it.name()));
        for symbol in symbols.clone().chain(dtypes.clone()) {
            writeln!(out, "extern const arenite_operator {symbol};")?;
        }
        writeln!(out, "\nconst arenite_operator *const arenite_{}_operators[] = {{", self.lower)?;
        symbols.clone().try_for_each(|symbol| writeln!(out, "    &{symbol},"))?;
        writeln!(
            out,
            "    NULL,\n    /* Never read. A library that lacks a dtype then fails to link. */"
        )?;
        dtypes.clone().try_for_each(|symbol| writeln!(out, "    &{symbol},"))?;
        writeln!(out, "}};\n")
    }
}

/// A static array, with the macro for its size.
struct Buffer<'e> {
    name: String,
    size: String,
    align: u64,
    section: Option<&'e str>,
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

//! A program with its operators and its memory, and what can be learnt of it without loading it.

use core::ffi::{CStr, c_char, c_void};
use core::mem::MaybeUninit;
use core::{array, slice};

use arenite_runtime::firmware::{Capacity, Kernels, MAX_C_ARENAS, UpdateError};
use arenite_runtime::format::bound;
use arenite_runtime::{LoadError, MemoryManager, Method, MethodMeta, Program, Requirements};

use crate::{Failure, arenite_status, guarded};

/// The most arenas that a program may have.
pub const ARENITE_MAX_ARENAS: usize = 8;
/// The program and each buffer start at a multiple of this.
pub const ARENITE_ALIGNMENT: usize = 16;

const _: () = assert!(ARENITE_MAX_ARENAS == MAX_C_ARENAS);
const _: () = assert!(ARENITE_ALIGNMENT == arenite_runtime::ALIGNMENT);

/// A kernel. The source that `arenite embed` writes names those that its program calls.
#[derive(Debug)]
pub struct arenite_operator;

/// Memory that the caller lends. What it holds beforehand does not matter.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct arenite_buffer {
    /// May be null if there are no bytes.
    pub data: *mut c_void,
    /// Its size.
    pub bytes: usize,
}

/// All that a model is loaded from. `arenite embed` writes one.
#[derive(Debug)]
#[repr(C)]
pub struct arenite_config {
    /// The bytes of a .pte file, or the method that `arenite embed` has bound.
    pub program: *const u8,
    /// Their number, or more.
    pub program_bytes: usize,
    /// The method to load, or null for "forward".
    pub method: *const c_char,
    /// A list that ends with null, such as `arenite_all_operators`.
    pub operators: *const *const arenite_operator,
    /// One for each of the program's banks, in order.
    pub arenas: [arenite_buffer; ARENITE_MAX_ARENAS],
    /// For the method's values and instructions.
    pub tables: arenite_buffer,
    /// For kernels to work in.
    pub scratch: arenite_buffer,
    /// Takes the state as it is in the arenas, where another method has left it.
    pub keep_state: bool,
    /// Null, or the method that `arenite embed` has bound. While `program` is that, the reader of .pte files
    /// need not be linked.
    pub bound: *const u8,
}

/// The least size of each buffer of an `arenite_config`, on this machine.
#[derive(Debug)]
#[repr(C)]
#[allow(missing_docs, reason = "each is named for its buffer")]
pub struct arenite_sizes {
    pub arenas: [usize; ARENITE_MAX_ARENAS],
    pub tables: usize,
    pub scratch: usize,
}

/// Finds the memory that a program needs, for a caller that did not know it when it was built.
/// The buffers of `config` are not looked at.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn arenite_measure(
    config: *const arenite_config,
    sizes: *mut arenite_sizes,
) -> arenite_status {
    let measured = guarded(|| {
        // SAFETY: the header's contract.
        let config = unsafe { Config::new(config) }?;
        let meta = config.meta()?;
        let needs = Requirements::of(&meta, config.kernels)?;
        let (needed, given) = (meta.arenas().len(), ARENITE_MAX_ARENAS);
        if sizes.is_null() {
            return Err(Failure::ARGUMENT);
        } else if needed > given {
            return Err(LoadError::TooFewArenas { needed, given }.into());
        }
        let mut planned = meta.arenas().map(|bytes| bytes.try_into().unwrap_or(usize::MAX));
        let arenas = array::from_fn(|_| planned.next().unwrap_or_default());
        let (tables, scratch) = (needs.table_bytes, needs.scratch_bytes);
        // SAFETY: the header's contract, and it is not null.
        unsafe { sizes.write(arenite_sizes { arenas, tables, scratch }) };
        Ok(())
    });
    measured.err().unwrap_or(Failure::NONE).status()
}

/// Checks that a program which arrived later can take the place of the one in `config`: it is
/// whole, it fits the buffers and the operators, and it has the same inputs and outputs. This
/// disturbs no model that is loaded.
///
/// Unless `message` is null, up to `capacity` bytes of it get the reason, which names every
/// operator that is missing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn arenite_check_update(
    config: *const arenite_config,
    update: *const u8,
    update_bytes: usize,
    message: *mut c_char,
    capacity: usize,
) -> arenite_status {
    let checked = guarded(|| {
        // SAFETY: the header's contract.
        let (config, update) = unsafe { (Config::new(config)?, bytes(update, update_bytes)?) };
        let capacity = Capacity {
            original: &config.meta()?,
            kernels: config.kernels,
            arena_bytes: &config.raw.arenas.map(|arena| arena.bytes),
            table_bytes: config.raw.tables.bytes,
            scratch_bytes: config.raw.scratch.bytes,
        };
        capacity.check_update(update).map(drop).map_err(Failure::Load)
    });
    let failure = checked.err().unwrap_or(Failure::NONE);
    // SAFETY: the header's contract.
    unsafe { failure.describe(message, capacity) };
    failure.status()
}

/// An `arenite_config` with its pointers followed.
pub(crate) struct Config<'c> {
    raw: &'c arenite_config,
    program: &'static [u8],
    method: &'c [u8],
    kernels: Kernels<'static>,
}

impl Config<'_> {
    /// # Safety
    ///
    /// Each pointer is null or as the header describes it. The program and the list of operators
    /// stay as they are while anything that is made from this lives.
    pub(crate) unsafe fn new(raw: *const arenite_config) -> Result<Self, Failure> {
        // SAFETY: the caller's. Up to its null, the list has the layout of references.
        unsafe {
            let raw =
                raw.as_ref().filter(|raw| !raw.operators.is_null()).ok_or(Failure::ARGUMENT)?;
            let count = (0..).take_while(|&nth| !raw.operators.add(nth).read().is_null()).count();
            let kernels = Kernels::Each(slice::from_raw_parts(raw.operators.cast(), count));
            // A literal C string would keep every message that shares its section in a firmware.
            let method = match raw.method.is_null() {
                true => b"forward",
                false => CStr::from_ptr(raw.method).to_bytes(),
            };
            Ok(Self { raw, program: bytes(raw.program, raw.program_bytes)?, method, kernels })
        }
    }

    fn meta(&self) -> Result<MethodMeta<'static>, LoadError> {
        if bound::is_in(self.program) {
            return self.bound_meta();
        }
        let method = str::from_utf8(self.method).map_err(|_| LoadError::NoSuchMethod)?;
        Program::parse(self.program)?.method(method)
    }

    #[inline(always)]
    fn bound_meta(&self) -> Result<MethodMeta<'static>, LoadError> {
        let meta = bound::parse(self.program);
        match meta {
            Ok(ref meta) if meta.name().as_bytes() != self.method => Err(LoadError::NoSuchMethod),
            _ => meta,
        }
    }

    /// # Safety
    ///
    /// Nothing else uses the buffers while the method does.
    pub(crate) unsafe fn load(&self) -> Result<Method<'static>, Failure> {
        let meta = self.meta()?;
        // Firmware's program was checked when it was embedded, or when it came as an update.
        let is_ours = meta.program().is_made_by_arenite() && !bound::is_in(self.program);
        if cfg!(not(target_os = "none")) && is_ours {
            meta.program().check_integrity()?;
        }
        // SAFETY: the caller's.
        unsafe { self.lend(&meta, Method::load_with) }
    }

    /// # Safety
    ///
    /// As for `load`.
    pub(crate) unsafe fn load_bound(&self) -> Result<Method<'static>, Failure> {
        // SAFETY: the caller's.
        unsafe {
            self.lend(self.bound_meta().as_ref().map_err(|error| *error)?, Method::load_bound)
        }
    }

    /// # Safety
    ///
    /// As for `load`.
    #[inline(always)]
    unsafe fn lend(
        &self,
        meta: &MethodMeta<'static>,
        load: impl FnOnce(
            &MethodMeta<'static>,
            Kernels<'static>,
            MemoryManager<'static, '_>,
        ) -> Result<Method<'static>, LoadError>,
    ) -> Result<Method<'static>, Failure> {
        let Self { raw, kernels, .. } = *self;
        self.check_buffers()?;
        // SAFETY: the caller's, and they are apart from each other and from the program.
        let (mut arenas, tables, scratch) = unsafe {
            (
                raw.arenas.map(|it| it.lend()),
                raw.tables.lend::<MaybeUninit<u8>>(),
                raw.scratch.lend(),
            )
        };
        let memory = MemoryManager::new(tables, &mut arenas).with_scratch(scratch);
        let memory = if raw.keep_state { memory.keeping_state() } else { memory };
        load(meta, kernels, memory)
            .map_err(|cause| Failure::Load(UpdateError::new(cause, meta, kernels)))
    }

    fn check_buffers(&self) -> Result<(), Failure> {
        let program = arenite_buffer { data: self.raw.program as _, bytes: self.program.len() };
        let others = [self.raw.tables, self.raw.scratch, program];
        let mut buffers = self.raw.arenas.iter().chain(&others).filter(|it| it.bytes > 0);
        while let Some(a) = buffers.next() {
            let starts_in = |a: &arenite_buffer, b: &arenite_buffer| {
                a.data.addr().wrapping_sub(b.data.addr()) < b.bytes
            };
            if !is_slice(a.data.cast(), a.bytes)
                || buffers.clone().any(|b| starts_in(a, b) || starts_in(b, a))
            {
                return Err(Failure::ARGUMENT);
            }
        }
        Ok(())
    }
}

impl arenite_buffer {
    /// # Safety
    ///
    /// `T` is one byte, and the buffer is the result's alone.
    unsafe fn lend<T>(self) -> &'static mut [T] {
        if self.bytes == 0 {
            return &mut [];
        }
        // SAFETY: the caller's.
        unsafe { slice::from_raw_parts_mut(self.data.cast(), self.bytes) }
    }
}

/// A length read from erased flash is all ones, which no object has.
fn is_slice(start: *const u8, len: usize) -> bool {
    !start.is_null() && isize::try_from(len).is_ok()
}

/// # Safety
///
/// `start` is null, or has `len` bytes that stay as they are while the result is in use.
unsafe fn bytes(start: *const u8, len: usize) -> Result<&'static [u8], Failure> {
    // SAFETY: the caller's.
    is_slice(start, len)
        .then(|| unsafe { slice::from_raw_parts(start, len) })
        .ok_or(Failure::ARGUMENT)
}

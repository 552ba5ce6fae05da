//! Static memory that is handed out once, so that a firmware needs no `unsafe` of its own.

use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicBool, Ordering};

use crate::method::Kernels;
use crate::{LoadError, MemoryManager, Method, MethodMeta, OperatorSet};

/// The RAM and the kernels that a firmware has for one method at a time.
#[derive(Debug)]
pub struct Memory<const ARENAS: usize> {
    arenas: [&'static mut [u8]; ARENAS],
    tables: &'static mut [MaybeUninit<u8>],
    scratch: &'static mut [u8],
    operators: OperatorSet<'static>,
}

impl<const ARENAS: usize> Memory<ARENAS> {
    #[doc(hidden)]
    pub fn new(
        arenas: [&'static mut [u8]; ARENAS],
        tables: &'static mut [MaybeUninit<u8>],
        scratch: &'static mut [u8],
        operators: OperatorSet<'static>,
    ) -> Self {
        Self { arenas, tables, scratch, operators }
    }

    /// Loads a method for good.
    pub fn into_method(mut self, meta: &MethodMeta<'static>) -> Result<Method<'static>, LoadError> {
        let memory = MemoryManager::new(self.tables, &mut self.arenas).with_scratch(self.scratch);
        Method::load_with(meta, Kernels::Groups(self.operators), memory)
    }

    /// The same for the method that `embed` has bound, which links less.
    #[doc(hidden)]
    pub fn into_bound(mut self, meta: &MethodMeta<'static>) -> Result<Method<'static>, LoadError> {
        let memory = MemoryManager::new(self.tables, &mut self.arenas).with_scratch(self.scratch);
        Method::load_bound(meta, Kernels::Groups(self.operators), memory)
    }

    /// Loads a method. Once that is dropped, another can take its place.
    pub fn load<'a>(&'a mut self, meta: &MethodMeta<'a>) -> Result<Method<'a>, LoadError> {
        self.lend(meta, |memory| memory)
    }

    /// The same, but see [`MemoryManager::keeping_state`].
    pub fn load_keeping_state<'a>(
        &'a mut self,
        meta: &MethodMeta<'a>,
    ) -> Result<Method<'a>, LoadError> {
        self.lend(meta, |memory| memory.keeping_state())
    }

    fn lend<'a>(
        &'a mut self,
        meta: &MethodMeta<'a>,
        adjust: impl for<'list> FnOnce(MemoryManager<'a, 'list>) -> MemoryManager<'a, 'list>,
    ) -> Result<Method<'a>, LoadError> {
        let arenas = &mut self.arenas.each_mut().map(|arena| &mut **arena);
        let memory = MemoryManager::new(self.tables, arenas).with_scratch(self.scratch);
        Method::load_with(meta, Kernels::Groups(self.operators), adjust(memory))
    }
}

/// A right that only the first to ask gets.
#[derive(Debug)]
pub struct Claim(AtomicBool);

impl Claim {
    /// One that nobody has asked for.
    pub const fn open() -> Self {
        Self(AtomicBool::new(false))
    }

    /// Takes the right, unless it has been taken.
    pub fn take(&self) -> Result<(), LoadError> {
        #[cfg(target_has_atomic = "8")]
        let was_taken = self.0.swap(true, Ordering::Relaxed);
        #[cfg(not(target_has_atomic = "8"))]
        let was_taken = critical_section::with(|_| {
            let was_taken = self.0.load(Ordering::Relaxed);
            self.0.store(true, Ordering::Relaxed);
            was_taken
        });
        if was_taken { Err(LoadError::MemoryTaken) } else { Ok(()) }
    }
}

/// Declares a static array, and gives it as a `&'static mut [_]` the first time that it is reached.
#[doc(hidden)]
#[macro_export]
macro_rules! reserve {
    ([$byte:ty = $blank:expr; $len:expr], align = $align:literal $(, section = $section:literal)?) => {{
        #[repr(C, align($align))]
        struct Block([$byte; $len]);

        $(#[unsafe(link_section = $section)])?
        static mut BLOCK: Block = Block([$blank; $len]);
        // Apart from the block, since start-up code does not clear a section that it does not know.
        static CLAIM: $crate::firmware::Claim = $crate::firmware::Claim::open();

        let block = &raw mut BLOCK;
        $(
            let _ = $section;
            $crate::firmware::adopt(block.cast());
        )?
        // SAFETY: nothing else can name the block, and only one caller gets the claim. Its bytes
        // have values, from start-up code or else by `adopt`.
        CLAIM.take().map(|()| unsafe { (*block).0.as_mut_slice() })
    }};
}

/// Gives the bytes of a static in a `NOLOAD` section the values that RAM happens to hold, which may
/// be state from before a sleep. The compiler must take it that this has written every one of them.
#[doc(hidden)]
#[inline(always)]
pub fn adopt(block: *mut u8) {
    #[cfg(not(target_family = "wasm"))]
    #[allow(unsafe_code, reason = "arena access")]
    // SAFETY: it has no instructions.
    unsafe {
        core::arch::asm!("/* {} */", in(reg) block, options(nostack, preserves_flags));
    }
    #[cfg(target_family = "wasm")]
    let _ = block;
}

//! A loaded method, in storage of the caller's.

use core::ffi::c_char;
use core::mem;

use arenite_runtime::{Method, Progress};

use crate::arenite_status::{
    ARENITE_ERROR_INTERNAL, ARENITE_ERROR_THREADS, ARENITE_OK, ARENITE_PAUSED,
};
use crate::{Config, Failure, arenite_config, arenite_status, guarded};

/// A method that is ready to run, and its last error. Declare one, and load it where it is to stay.
/// It holds nothing that needs freeing, unless it is given threads. One thread or interrupt may use it at a time.
#[derive(Debug)]
#[repr(C)]
pub struct arenite_model {
    private_start: u64,
    private_words: [usize; 80],
}

/// What an `arenite_model` holds once `arenite_load` has been called. It is never dropped: a method
/// owns nothing but its threads, which the caller stops.
#[repr(C)]
struct State {
    mark: u32,
    failure: Failure,
    loaded: Option<Loaded>,
}

pub(crate) struct Loaded {
    pub(crate) method: Method<'static>,
    /// The last output that was asked for, if it is a number.
    pub(crate) number: u64,
}

/// Tells a `State` from zeros.
const MARK: u32 = u32::from_le_bytes(*b"aren");

const _: () = assert!(size_of::<State>() <= size_of::<arenite_model>());
const _: () = assert!(align_of::<State>() <= align_of::<arenite_model>());

/// # Safety
///
/// `model` is null, or zeros, or has been given to `arenite_load`.
unsafe fn state(model: *const arenite_model) -> Result<*mut State, Failure> {
    if model.is_null() {
        return Err(Failure::ARGUMENT);
    }
    // SAFETY: the caller's.
    let mark = unsafe { model.cast::<u32>().read() };
    if mark == MARK { Ok(model.cast_mut().cast()) } else { Err(Failure::NOT_LOADED) }
}

/// Does `work` on a loaded model, and keeps any error for `arenite_error_message`.
///
/// # Safety
///
/// As for `state`, and nothing else uses the model meanwhile.
#[inline(never)]
pub(crate) unsafe fn with_loaded(
    model: *mut arenite_model,
    work: &dyn Fn(&mut Loaded) -> Result<arenite_status, Failure>,
) -> arenite_status {
    // SAFETY: the caller's.
    let state = match unsafe { state(model).map(|state| &mut *state) } {
        Ok(state) => state,
        Err(failure) => return failure.status(),
    };
    // The reason why it is not loaded stays its last error.
    let Some(loaded) = &mut state.loaded else { return Failure::NOT_LOADED.status() };
    guarded(|| work(loaded)).unwrap_or_else(|failure| {
        state.failure = failure;
        if state.failure.status() == ARENITE_ERROR_INTERNAL {
            state.loaded = None;
        }
        state.failure.status()
    })
}

/// Loads a method, and gives its state the initial values. The program, the list of operators and
/// the buffers must last as long as the model is used; `config` itself need not.
///
/// A model may be loaded again, with this or another program. After an error it is not loaded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn arenite_load(
    model: *mut arenite_model,
    config: *const arenite_config,
) -> arenite_status {
    // SAFETY: the header's contract. Any earlier method in these buffers is gone.
    unsafe { start(model, || Config::new(config)?.load()) }
}

/// `arenite_load` for a method that `arenite embed` has bound. The header chooses it where it can.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn arenite_load_bound(
    model: *mut arenite_model,
    config: *const arenite_config,
) -> arenite_status {
    // SAFETY: as in `arenite_load`.
    unsafe { start(model, || Config::new(config)?.load_bound()) }
}

/// # Safety
///
/// `model` is null, or nothing else uses it.
unsafe fn start(
    model: *mut arenite_model,
    load: impl FnOnce() -> Result<Method<'static>, Failure>,
) -> arenite_status {
    if model.is_null() {
        return Failure::ARGUMENT.status();
    }
    // SAFETY: the caller's, and a model has the size and the alignment of a state.
    let state = unsafe { &mut *model.cast::<mem::MaybeUninit<State>>() };
    let state = state.write(State { mark: MARK, failure: Failure::NONE, loaded: None });
    match guarded(load) {
        Ok(method) => state.loaded = Some(Loaded { method, number: 0 }),
        Err(failure) => state.failure = failure,
    }
    state.failure.status()
}

/// Makes a call with the inputs that have been written, or finishes one that is paused. After an
/// error the model can be called again, but its state may be half written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn arenite_execute(model: *mut arenite_model) -> arenite_status {
    loop {
        // SAFETY: the header's contract.
        match unsafe { arenite_execute_at_most(model, usize::MAX) } {
            ARENITE_PAUSED => {}
            ended => return ended,
        }
    }
}

/// Starts or resumes a call, and gives `ARENITE_PAUSED` if it has not finished after `steps`
/// instructions. An instruction is one operator, such as a layer, or one row of a band.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn arenite_execute_at_most(
    model: *mut arenite_model,
    steps: usize,
) -> arenite_status {
    let work = |Loaded { method, .. }: &mut Loaded| {
        method.keep_fixed_inputs();
        Ok(match method.execute_at_most(steps)? {
            Progress::Finished => ARENITE_OK,
            Progress::Paused { .. } => ARENITE_PAUSED,
        })
    };
    // SAFETY: the header's contract.
    unsafe { with_loaded(model, &work) }
}

/// Abandons any call that is under way, and gives the state its initial values again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn arenite_reset(model: *mut arenite_model) -> arenite_status {
    // SAFETY: the header's contract.
    unsafe { with_loaded(model, &|loaded| Ok(loaded.method.reset().map(|()| ARENITE_OK)?)) }
}

/// Shares a host's large layers among `count` threads, the caller's included. The answers stay the
/// same. Set it back to 1, which stops the others, before the model is discarded or loaded again.
///
/// With no operating system, any count above 1 gives `ARENITE_ERROR_THREADS`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn arenite_set_threads(
    model: *mut arenite_model,
    count: usize,
) -> arenite_status {
    let work = |_loaded: &mut Loaded| {
        #[cfg(not(target_os = "none"))]
        let started = _loaded.method.set_threads(count).is_ok();
        #[cfg(target_os = "none")]
        let started = count <= 1;
        if started { Ok(ARENITE_OK) } else { Err(Failure::Plain(ARENITE_ERROR_THREADS)) }
    };
    // SAFETY: the header's contract.
    unsafe { with_loaded(model, &work) }
}

/// Writes the whole message of a model's last error, with its sizes and names, as `snprintf` would:
/// at most `capacity` bytes, the last of them zero. Gives the length that the message has uncut.
///
/// A firmware that does not call this does not link those messages.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn arenite_error_message(
    model: *const arenite_model,
    message: *mut c_char,
    capacity: usize,
) -> usize {
    // SAFETY: the header's contract.
    unsafe {
        match state(model) {
            Ok(state) => (*state).failure.describe(message, capacity),
            Err(failure) => failure.describe(message, capacity),
        }
    }
}

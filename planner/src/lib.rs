//! Places buffers in a fixed arena, across branches and loops.
//!
//! A [`Problem`] is a program seen only as [`Step`]s that read and write [`Buffer`]s. [`plan()`]
//! gives every buffer an offset, erases the copies that a good placement makes needless, and says
//! how far from the smallest possible arena the result may be. [`check()`] validates a plan
//! independently. Buffers whose lifetimes are already known can go straight to [`pack`].
//!
//! # Example
//!
//! `y = cat(f(x), g(x))`, and then `p(y)` or `q(y)`, as `y` decides:
//!
//! ```
//! use arenite_planner::{Buffer, Options, Problem, Step, StepId, Wish, Within, check, plan};
//!
//! let mut problem = Problem::new();
//! let [x, f, g, y, p, q] = [32, 64, 64, 128, 48, 16].map(|n| problem.buffer(Buffer::new(n, 16)));
//! let result = problem.reference();
//! problem.input(x);
//! problem.output(result);
//!
//! let id = StepId::new;
//! let side_by_side = [(f, 0), (g, 64)].map(|(inner, offset)| Within { inner, outer: y, offset });
//! let arm = |n, out| {
//!     vec![Step::op(id(n)).reads([y]).writes([out]), Step::bind(id(n + 1), result, out)]
//! };
//! problem.set_body(vec![
//!     Step::op(id(0)).reads([x]).writes([f]),
//!     Step::op(id(1)).reads([x]).writes([g]),
//!     Step::op(id(2)).reads([f, g]).writes([y]).wish(Wish::erase(side_by_side)),
//!     Step::branch(id(3), vec![arm(4, p), arm(6, q)]).reads([y]),
//! ]);
//!
//! let plan = plan(&problem, &Options::default())?;
//! assert!(plan.is_erased(id(2)));
//! assert_eq!(plan.offset(f), plan.offset(y));
//! assert_eq!((plan.arena_bytes(), plan.lower_bound()), (176, 176));
//! assert_eq!(plan.peak().buffers, [y, p]);
//! assert_eq!(check(&problem, &plan), Ok(()));
//! # Ok::<(), arenite_planner::PlanError>(())
//! ```
//!
//! ```text
//! offset
//!  176 ┤           ┌─────┐
//!      ├───────┐   │  p  ├─────┐    `f` and `g` are written straight into `y`.
//!      │   x   │   │     │  q  │    `p` and `q` share bytes: only one is ever written.
//!  128 ┼───┬───┼───┴─────┴─────┤    Both reuse those of `x`, which is dead by then.
//!      │   │ g │               │
//!   64 ┼───┴───┤       y       │
//!      │   f   │               │
//!    0 └───────┴───────────────┴ step
//!        0   1   3    4     6
//! ```
//!
//! # Method
//!
//! | Module | Job |
//! |---|---|
//! | `heads` | Split each step whose output may [overlap](Step::overlap) its input |
//! | `flow`, `liveness` | Flatten the steps, and find where each buffer is live |
//! | `conflicts` | Say which buffers may not share a byte |
//! | `ties`, `blocks` | Honour wishes, by tying buffers into rigid blocks |
//! | `bound` | Find the heaviest set of bytes that all conflict |
//! | `place` | Give blocks offsets: greedily, by eviction, and by exact search |
//! | `relax` | Choose the wishes that give the smallest arena |
//! | `spill` | Share blocks out among [`Bank`]s |

mod bank;
mod blocks;
mod bound;
#[cfg(test)]
mod brute_force;
mod budget;
mod check;
mod conflicts;
mod context;
mod error;
mod flow;
mod heads;
mod ids;
mod layout;
mod liveness;
mod options;
pub mod pack;
mod place;
mod plan;
mod problem;
mod relax;
mod solve;
mod spans;
mod spill;
mod step;
mod ties;

pub use bank::Bank;
pub use check::{Violation, check};
pub use error::PlanError;
pub use ids::{BankId, BufferId, StepId};
pub use options::Options;
pub use plan::{Arena, Peak, Plan};
pub use problem::{Buffer, Problem};
pub use solve::plan;
pub use step::{Step, Wish, Within};

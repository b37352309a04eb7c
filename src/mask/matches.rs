//! All matches of a pattern, in time linear in the text.
//!
//! To settle a match, a search may read far past it: in a run of capitals, `[A-Z]+-\d|[A-Z]{4}` reads to the run's end
//! for every four letters. So each search notes the automaton's states in the stretch that it read in vain, and a later
//! search that is in the same state at the same place stops there.

use std::collections::HashSet;

use regex_automata::Input;
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};

/// States are noted at multiples of this.
const STRIDE: usize = 64;

/// The searches of one text.
#[derive(Default)]
pub(super) struct Searches {
    /// From these, no match follows.
    fruitless: HashSet<(usize, LazyStateID)>,
    /// The states since the last match of the search under way.
    tail: Vec<(usize, LazyStateID)>,
    /// A state's id means nothing once the cache has been cleared.
    clears: usize,
}

impl Searches {
    /// Where the first match from `from` on ends. None if there is none, or the automaton cannot tell.
    pub fn end_of_next(
        &mut self,
        dfa: &DFA,
        cache: &mut Cache,
        bytes: &[u8],
        from: usize,
    ) -> Option<usize> {
        let mut state = dfa.start_state_forward(cache, &Input::new(bytes).range(from..)).ok()?;
        let mut end = None;
        self.tail.clear();
        for at in from..=bytes.len() {
            if at % STRIDE == 0 && end.is_some() {
                self.follow(cache);
                if self.fruitless.contains(&(at, state)) {
                    break;
                }
                self.tail.push((at, state));
            }
            state = match bytes.get(at) {
                Some(&byte) => dfa.next_state(cache, state, byte),
                None => dfa.next_eoi_state(cache, state),
            }
            .ok()?;
            // The automaton reports a match one byte late.
            if state.is_match() {
                end = Some(at);
                self.tail.clear();
            } else if state.is_dead() {
                break;
            } else if state.is_quit() {
                return None;
            }
        }
        self.follow(cache);
        self.fruitless.extend(self.tail.drain(..));
        end
    }

    fn follow(&mut self, cache: &Cache) {
        if self.clears != cache.clear_count() {
            *self = Searches { clears: cache.clear_count(), ..Searches::default() };
        }
    }
}

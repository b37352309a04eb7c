//! The branches of a seccomp filter: a binary search for the system call's number, and lists of an argument's values.
//!
//! seccompiler tries each number in turn. A filter runs on every `open`, and the kernel both compiles it and runs it
//! for every number when it is installed, which is once a call.

use std::collections::BTreeMap;

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
use seccompiler::{BpfProgram, sock_filter};

const LOAD: u16 = (BPF_LD | BPF_W | BPF_ABS) as u16;
const AT_LEAST: u16 = (BPF_JMP | BPF_JGE | BPF_K) as u16;
const EQUAL: u16 = (BPF_JMP | BPF_JEQ | BPF_K) as u16;
const MASK: u16 = (BPF_ALU | BPF_AND | BPF_K) as u16;
const RETURN: u16 = (BPF_RET | BPF_K) as u16;

/// The instruction that ends a filter with `action`.
pub(crate) fn verdict(action: u32) -> sock_filter {
    sock_filter { code: RETURN, jt: 0, jf: 0, k: action }
}

/// Ends in `action` if the low half of an argument, under `mask`, is one of a few `values`. Otherwise it goes on.
pub(crate) fn when_among(argument: u8, mask: u32, values: &[u32], action: u32) -> BpfProgram {
    // Both architectures are little-endian.
    let low_half = std::mem::offset_of!(libc::seccomp_data, args) as u32 + 8 * u32::from(argument);
    let mut program = vec![sock_filter { code: LOAD, jt: 0, jf: 0, k: low_half }];
    if mask != u32::MAX {
        program.push(sock_filter { code: MASK, jt: 0, jf: 0, k: mask });
    }
    let count = u8::try_from(values.len()).expect("a short list");
    for (left, &value) in (0..count).rev().zip(values) {
        program.push(sock_filter { code: EQUAL, jt: left, jf: u8::from(left == 0), k: value });
    }
    program.push(verdict(action));
    program
}

/// Runs a call's own program, which has to end in a verdict on every path. Any other call gets `otherwise`.
/// None if the programs are too long to jump over.
pub(crate) fn by_number(calls: &BTreeMap<u32, BpfProgram>, otherwise: u32) -> Option<BpfProgram> {
    let otherwise = vec![verdict(otherwise)];
    let mut starts = BTreeMap::from([(0, &otherwise)]);
    for (&number, program) in calls {
        starts.extend([(number, program), (number + 1, &otherwise)]);
    }
    // The last span is `otherwise`, so a program's jump to just past its own end is still within the filter.
    let mut spans = Vec::from_iter(starts);
    spans.dedup_by_key(|span| span.1);
    let number = std::mem::offset_of!(libc::seccomp_data, nr) as u32;
    Some([vec![sock_filter { code: LOAD, jt: 0, jf: 0, k: number }], search(&spans)?].concat())
}

/// Each span runs from its number up to the next one's.
fn search(spans: &[(u32, &BpfProgram)]) -> Option<BpfProgram> {
    if let [(_, program)] = spans {
        return Some(program.to_vec());
    }
    let (low, high) = spans.split_at(spans.len() / 2);
    let below = search(low)?;
    let jump =
        sock_filter { code: AT_LEAST, jt: below.len().try_into().ok()?, jf: 0, k: high[0].0 };
    Some([vec![jump], below, search(high)?].concat())
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_map;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn run(program: &[sock_filter], number: u32) -> u32 {
        let mut at = 1;
        loop {
            let step = &program[at];
            match step.code {
                RETURN => return step.k,
                AT_LEAST => at += 1 + usize::from(if number >= step.k { step.jt } else { step.jf }),
                code => panic!("unexpected instruction {code}"),
            }
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn every_number_reaches_its_own_verdict(actions in btree_map(0..200u32, 0..3u32, 0..120)) {
            let calls = actions.iter().map(|(&number, &action)| (number, vec![verdict(action)])).collect();
            let program = by_number(&calls, 0).unwrap();
            let x32 = (0..200).map(|number| number | 0x4000_0000);
            for number in (0..210).chain(x32).chain([u32::MAX]) {
                prop_assert_eq!(run(&program, number), actions.get(&number).copied().unwrap_or(0));
            }
        }
    }

    #[test]
    fn a_jump_that_does_not_fit_is_refused() {
        let calls = (0..300).map(|number| (number * 2, vec![verdict(1)])).collect();
        assert_eq!(by_number(&calls, 0), None);
    }
}

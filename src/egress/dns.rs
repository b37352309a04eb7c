//! Reading a tool's DNS query and writing the answer.

use std::net::Ipv4Addr;

use simple_dns::rdata::RData;
use simple_dns::{CLASS, OPCODE, Packet, PacketFlag, QTYPE, Question, RCODE, ResourceRecord, TYPE};

use crate::policy::network::{Host, Name};

/// A name keeps its address for the whole call, so any time would do.
const TIME_TO_LIVE: u32 = 300;

/// One question.
#[derive(Debug)]
pub struct Query {
    id: u16,
    question: Question<'static>,
}

/// What is known of a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// It has this address, and no record of another type.
    Address(Ipv4Addr),
    NoSuchName,
    /// Nobody could say.
    Failure,
}

impl Query {
    /// None for anything but a plain query with one question.
    pub fn read(packet: &[u8]) -> Option<Query> {
        let packet = Packet::parse(packet).ok()?;
        let plain =
            packet.opcode() == OPCODE::StandardQuery && !packet.has_flags(PacketFlag::RESPONSE);
        match &packet.questions[..] {
            [question] if plain => {
                Some(Query { id: packet.id(), question: question.clone().into_owned() })
            }
            _ => None,
        }
    }

    /// The host that is asked for. None for a reverse lookup, an address in disguise, or bytes that no name holds.
    pub fn name(&self) -> Option<Name> {
        let label = |label| std::str::from_utf8(label).ok().filter(|label| !label.contains('.'));
        let labels = self.question.qname.as_bytes().map(label).collect::<Option<Vec<_>>>()?;
        match labels.join(".").parse().ok()? {
            Host::Name(name) if self.question.qtype != QTYPE::TYPE(TYPE::PTR) => Some(name),
            _ => None,
        }
    }

    /// The packet that gives `answer`.
    pub fn reply(&self, answer: Answer) -> Option<Vec<u8>> {
        let mut packet = Packet::new_reply(self.id);
        packet.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        packet.questions.push(self.question.clone());
        match answer {
            Answer::Address(address)
                if matches!(self.question.qtype, QTYPE::TYPE(TYPE::A) | QTYPE::ANY) =>
            {
                let name = self.question.qname.clone();
                packet.answers.push(ResourceRecord::new(
                    name,
                    CLASS::IN,
                    TIME_TO_LIVE,
                    RData::A(address.into()),
                ));
            }
            Answer::Address(_) => {}
            Answer::NoSuchName => *packet.rcode_mut() = RCODE::NameError,
            Answer::Failure => *packet.rcode_mut() = RCODE::ServerFailure,
        }
        packet.build_bytes_vec_compressed().ok()
    }
}

//! Boolean formulas as one and-inverter graph. Equal parts are stored once, so whatever two policies have in common
//! is the same node in both.

#![expect(
    clippy::indexing_slicing,
    reason = "only the circuit makes bits, each for a node that it has"
)]

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::ops::Not;

use cedar_policy_symcc::term::Term;

use super::check::Test;

/// A node or its negation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Bit {
    node: usize,
    pub is_positive: bool,
}

impl Bit {
    pub(super) const TRUE: Self = Self {
        node: 0,
        is_positive: true,
    };
    pub(super) const FALSE: Self = Self {
        node: 0,
        is_positive: false,
    };
}

impl Not for Bit {
    type Output = Self;

    fn not(self) -> Self {
        Self {
            is_positive: !self.is_positive,
            ..self
        }
    }
}

/// Writes the bit as an SMT-LIB term.
impl fmt::Display for Bit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.is_positive {
            write!(out, "bit{}", self.node)
        } else {
            write!(out, "(not bit{})", self.node)
        }
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Input {
    /// A test on the resource. To the solver it is a free variable.
    Test(Test),
    /// A term whose meaning the solver is given.
    Term(Term),
}

pub(super) enum Node {
    True,
    Input(Input),
    And(Bit, Bit),
}

/// A gate comes after both of its operands.
pub(super) struct Circuit {
    nodes: Vec<Node>,
    inputs: BTreeMap<Input, Bit>,
    gates: HashMap<(Bit, Bit), Bit>,
}

/// The value of each node.
pub(super) struct Values(Vec<bool>);

impl Values {
    pub(super) fn of(&self, bit: Bit) -> bool {
        self.0[bit.node] == bit.is_positive
    }
}

impl Circuit {
    pub(super) fn new() -> Self {
        Self {
            nodes: vec![Node::True],
            inputs: BTreeMap::new(),
            gates: HashMap::new(),
        }
    }

    pub(super) fn node(&self, bit: Bit) -> &Node {
        &self.nodes[bit.node]
    }

    pub(super) fn input(&mut self, input: Input) -> Bit {
        *self
            .inputs
            .entry(input)
            .or_insert_with_key(|input| add(&mut self.nodes, Node::Input(input.clone())))
    }

    pub(super) fn test(&mut self, test: Test) -> Bit {
        self.input(Input::Test(test))
    }

    pub(super) fn and(&mut self, a: Bit, b: Bit) -> Bit {
        match (a.min(b), a.max(b)) {
            (a, b) if a == Bit::FALSE || a == !b => Bit::FALSE,
            (a, b) if a == Bit::TRUE || a == b => b,
            (a, b) => *self
                .gates
                .entry((a, b))
                .or_insert_with(|| add(&mut self.nodes, Node::And(a, b))),
        }
    }

    pub(super) fn or(&mut self, a: Bit, b: Bit) -> Bit {
        !self.and(!a, !b)
    }

    /// The bits are sorted first, so that the order of rules makes no difference.
    pub(super) fn all(&mut self, bits: impl IntoIterator<Item = Bit>) -> Bit {
        BTreeSet::from_iter(bits)
            .into_iter()
            .fold(Bit::TRUE, |all, bit| self.and(all, bit))
    }

    pub(super) fn any(&mut self, bits: impl IntoIterator<Item = Bit>) -> Bit {
        !self.all(bits.into_iter().map(Bit::not))
    }

    pub(super) fn choose(&mut self, condition: Bit, then: Bit, otherwise: Bit) -> Bit {
        if then == otherwise {
            return then;
        }
        let then = self.and(condition, then);
        let otherwise = self.and(!condition, otherwise);
        self.or(then, otherwise)
    }

    /// The nodes that `bits` depend on, operands first.
    pub(super) fn support(&self, bits: impl IntoIterator<Item = Bit>) -> BTreeSet<Bit> {
        let mut pending = Vec::from_iter(bits);
        let mut found = BTreeSet::new();
        while let Some(bit) = pending.pop() {
            if found.insert(Bit {
                is_positive: true,
                ..bit
            }) && let Node::And(a, b) = self.node(bit)
            {
                pending.extend([*a, *b]);
            }
        }
        found
    }

    pub(super) fn evaluate(&self, value_of: impl Fn(Bit, &Input) -> bool) -> Values {
        let mut values = Values(Vec::with_capacity(self.nodes.len()));
        for (node, kind) in self.nodes.iter().enumerate() {
            values.0.push(match kind {
                Node::True => true,
                Node::Input(input) => value_of(
                    Bit {
                        node,
                        is_positive: true,
                    },
                    input,
                ),
                Node::And(a, b) => values.of(*a) && values.of(*b),
            });
        }
        values
    }

    /// `bit` is true in `values`. Returns a set of inputs that is enough to make it so.
    pub(super) fn reasons(&self, bit: Bit, values: &Values) -> Vec<Bit> {
        let mut pending = vec![bit];
        let mut seen = BTreeSet::new();
        let mut reasons = Vec::new();
        while let Some(bit) = pending.pop() {
            match self.node(bit) {
                _ if !seen.insert(bit) => {}
                Node::True => {}
                Node::Input(_) => reasons.push(bit),
                Node::And(a, b) if bit.is_positive => pending.extend([*a, *b]),
                Node::And(a, b) => pending.push(if values.of(*a) { !*b } else { !*a }),
            }
        }
        reasons
    }

    /// `bit` is true in `proposed` and false in `real`. Returns an input that differs likewise and is a cause of that.
    pub(super) fn blame(&self, mut bit: Bit, proposed: &Values, real: &Values) -> Bit {
        while let Node::And(a, b) = self.node(bit) {
            bit = match bit.is_positive {
                true => *if real.of(*a) { b } else { a },
                false => !*if proposed.of(*a) { b } else { a },
            };
        }
        bit
    }
}

fn add(nodes: &mut Vec<Node>, node: Node) -> Bit {
    nodes.push(node);
    Bit {
        node: nodes.len() - 1,
        is_positive: true,
    }
}

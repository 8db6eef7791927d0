//! A link-cut forest (Sleator and Tarjan) that knows the weight of each tree.
//!
//! Each operation takes amortised logarithmic time, however deep the trees are.

/// Stands for no node, and has no weight.
const NONE: usize = 0;

/// A node of the splay tree that holds one path, with the shallower nodes on its left.
#[derive(Clone, Copy, Default)]
struct Node {
    /// In the splay tree or, from its top, the node from which the path hangs.
    parent: usize,
    children: [usize; 2],
    /// Its own weight, and that of the paths that hang from it.
    weight: u64,
    /// `weight`, summed over its splay subtree.
    sum: u64,
}

/// Nodes are numbered from 1.
pub(super) struct Forest {
    nodes: Vec<Node>,
}

impl Forest {
    pub fn new(size: usize) -> Self {
        Self { nodes: vec![Node::default(); size + 1] }
    }

    /// The root of `node`'s tree.
    pub fn root(&mut self, mut node: usize) -> usize {
        self.expose(node);
        while self.nodes[node].children[0] != NONE {
            node = self.nodes[node].children[0];
        }
        self.splay(node);
        node
    }

    /// Hangs a root from a node of another tree. It weighs `weight` until it is cut.
    pub fn link(&mut self, root: usize, parent: usize, weight: u64) {
        self.expose(root);
        self.expose(parent);
        self.nodes[root].weight += weight;
        self.update(root);
        self.nodes[root].parent = parent;
        self.nodes[parent].weight += self.nodes[root].sum;
        self.update(parent);
    }

    /// Undoes `link`, and returns the weight of all that hangs from the node.
    pub fn cut(&mut self, node: usize, weight: u64) -> u64 {
        self.expose(node);
        let above = std::mem::replace(&mut self.nodes[node].children[0], NONE);
        self.nodes[above].parent = NONE;
        self.nodes[node].weight -= weight;
        self.update(node);
        self.nodes[node].sum
    }

    /// Makes `node` the top of a splay tree that holds just the path to it from the root.
    fn expose(&mut self, node: usize) {
        let (mut below, mut at) = (NONE, node);
        while at != NONE {
            self.splay(at);
            let old = std::mem::replace(&mut self.nodes[at].children[1], below);
            self.nodes[at].weight += self.nodes[old].sum;
            self.nodes[at].weight -= self.nodes[below].sum;
            self.update(at);
            (below, at) = (at, self.nodes[at].parent);
        }
        self.splay(node);
    }

    fn splay(&mut self, node: usize) {
        while let Some(side) = self.side(node) {
            let parent = self.nodes[node].parent;
            if let Some(parents_side) = self.side(parent) {
                self.rotate(if side == parents_side { parent } else { node });
            }
            self.rotate(node);
        }
    }

    /// Which child of its parent it is. `None` at the top of a splay tree.
    fn side(&self, node: usize) -> Option<usize> {
        self.nodes[self.nodes[node].parent].children.iter().position(|&child| child == node)
    }

    fn rotate(&mut self, node: usize) {
        let parent = self.nodes[node].parent;
        let side = usize::from(self.nodes[parent].children[1] == node);
        let grandparent = self.nodes[parent].parent;
        if let Some(parents_side) = self.side(parent) {
            self.nodes[grandparent].children[parents_side] = node;
        }
        let inner = std::mem::replace(&mut self.nodes[node].children[1 - side], parent);
        self.nodes[parent].children[side] = inner;
        self.nodes[inner].parent = parent;
        (self.nodes[parent].parent, self.nodes[node].parent) = (node, grandparent);
        self.update(parent);
        self.update(node);
    }

    fn update(&mut self, node: usize) {
        let Node { children: [left, right], weight, .. } = self.nodes[node];
        self.nodes[node].sum = self.nodes[left].sum + weight + self.nodes[right].sum;
    }
}

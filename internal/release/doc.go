// Package release decides what a BundleDeployment does next. It does no I/O.
//
// Three things change independently: the Mode says whether it may act, the
// request is what the spec asks for while nothing is written for that, and the
// rollout is what has begun to be written.
//
// A reconcile gathers Facts, and calls Accept. It then does each Action that Next
// names, and passes the Result to Done, until none is left. Assess ends it. These
// functions edit the status of the BundleDeployment that they are given.
package release

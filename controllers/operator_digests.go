package controllers

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/source/store"
)

// digestOf returns the digest under which a source's bundle would be installed now.
func (s *system) digestOf(ctx context.Context, source v1alpha1.BundleSource) (string, error) {
	if source.Catalog == nil {
		fetched, err := s.fetcher.Bundle(ctx, source.Source, "")
		if err != nil {
			return "", err
		}
		defer fetched.Close()
		return fetched.Digest, nil
	}
	files, err := s.shelf.Manifests(ctx, source.Catalog)
	if err != nil {
		return "", err
	}
	archive, err := store.Pack(files)
	if err != nil {
		return "", err
	}
	return archive.Digest(), nil
}

// digestLookups learns digests for the decisions of Operators, beside the
// reconcile. An answer is kept for as long as each decision asks for it.
type digestLookups struct {
	jobs   *background.Jobs[string]
	lookUp func(context.Context, v1alpha1.BundleSource) (string, error)

	mu sync.Mutex
	// asked names the jobs that the last decision of each Operator used.
	asked map[string][]string
}

func newDigestLookups(ctx context.Context, lookUp func(context.Context, v1alpha1.BundleSource) (string, error), wake func(operator string)) *digestLookups {
	done := func(job string) {
		operator, _, _ := strings.Cut(job, " ")
		wake(operator)
	}
	return &digestLookups{jobs: background.NewJobs[string](ctx, done), lookUp: lookUp, asked: map[string][]string{}}
}

// keepOnly drops all of an Operator's jobs but the named ones.
func (l *digestLookups) keepOnly(operator string, jobs []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, job := range l.asked[operator] {
		if !slices.Contains(jobs, job) {
			l.jobs.Drop(job)
		}
	}
	delete(l.asked, operator)
	if len(jobs) > 0 {
		l.asked[operator] = jobs
	}
}

// decisionLookups are those of one decision.
type decisionLookups struct {
	*digestLookups
	op   *v1alpha1.Operator
	used []string
}

func (l *digestLookups) begin(op *v1alpha1.Operator) *decisionLookups {
	return &decisionLookups{digestLookups: l, op: op}
}

func (d *decisionLookups) end() { d.keepOnly(d.op.Name, d.used) }

// digest may return background.ErrRunning. The answer that status has named stays
// good for an approval, though the tag moves on. An approval of anything else
// has the source asked again, since the person may have seen it later than we did.
func (d *decisionLookups) digest(source v1alpha1.BundleSource) (string, error) {
	digest, err := d.result(source, "")
	approved := d.op.Spec.Upgrade.ApprovedDigest
	if errors.Is(err, background.ErrRunning) || approved == "" || approved == digest || approved == d.op.Status.SpentDigest {
		return digest, err
	}
	return d.result(source, approved)
}

func (d *decisionLookups) result(source v1alpha1.BundleSource, approved string) (string, error) {
	key, err := json.Marshal(source)
	if err != nil {
		return "", err
	}
	job := strings.Join([]string{d.op.Name, source.Location(), approved}, " ")
	d.used = append(d.used, job)
	lookUp := d.lookUp
	return d.jobs.Result(job, string(key), func(ctx context.Context) (string, error) { return lookUp(ctx, source) })
}

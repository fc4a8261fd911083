package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- level: Metadata
  users: ["system:serviceaccount:` + homeNamespace + `:` + accountName + `"]
`

// auditLog is the API server's record of the controller's requests. Unlike a
// proxy or the controller's own counters, it adds no hop and misses no client.
type auditLog struct{ path string }

// request is the part of an audit event that is used here.
type request struct {
	Stage, Verb, RequestURI, UserAgent string
	ObjectRef                          struct{ Resource, Subresource, Namespace, Name string }
	ResponseStatus                     struct{ Code int }
	Received                           time.Time `json:"requestReceivedTimestamp"`
	Answered                           time.Time `json:"stageTimestamp"`
}

func (a auditLog) serverFlags() ([]string, error) {
	policy := a.path + ".policy"
	flags := []string{"--audit-policy-file=" + policy, "--audit-log-path=" + a.path, "--audit-log-maxsize=10000"}
	return flags, os.WriteFile(policy, []byte(auditPolicy), 0o600)
}

// events returns the controller's. A watch has two: when it starts, and when it ends.
func (a auditLog) events() ([]request, error) {
	file, err := os.Open(a.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var events []request
	for decoder := json.NewDecoder(file); ; {
		var r request
		switch err := decoder.Decode(&r); {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF): // The last line may be half written.
			return events, nil
		case err != nil:
			return nil, fmt.Errorf("reading the audit log: %w", err)
		case r.UserAgent != floorAgent:
			events = append(events, r)
		}
	}
}

// since returns the requests that arrived from a time on, in order, but for those of leader election.
func (a auditLog) since(from time.Time) ([]request, error) {
	events, err := a.events()
	events = slices.DeleteFunc(events, func(r request) bool { return r.Received.Before(from) || r.endsWatch() || r.elects() })
	slices.SortStableFunc(events, func(a, b request) int { return a.Received.Compare(b.Received) })
	return events, err
}

func (a auditLog) openWatches() (open count, err error) {
	events, err := a.events()
	for _, r := range events {
		if r.endsWatch() {
			open--
		} else if r.Verb == "watch" {
			open++
		}
	}
	return open, err
}

func (r request) endsWatch() bool { return r.Verb == "watch" && r.Stage != "ResponseStarted" }

// elects reports whether r is for the lease.
func (r request) elects() bool {
	return r.ObjectRef.Namespace == homeNamespace && r.ObjectRef.Resource == "leases"
}

func writes(requests []request) (n count) {
	for _, r := range requests {
		if !slices.Contains([]string{"get", "list", "watch"}, r.Verb) {
			n++
		}
	}
	return n
}

// printRequests shows when each request arrived, counted from began, and how long its answer took.
func printRequests(title string, began time.Time, requests []request) {
	note("%s: %d requests", title, len(requests))
	for _, r := range requests {
		what := r.RequestURI
		if o := r.ObjectRef; o.Resource == "namespaces" {
			what = "namespaces " + o.Name
		} else if o.Resource != "" {
			what = strings.TrimSpace(path.Join(o.Resource, o.Subresource) + " " + path.Join(o.Namespace, o.Name))
		}
		if strings.Contains(r.RequestURI, "dryRun=") {
			what += " (dry run)"
		}
		note("%10s %10s  %d %-6s %s", between(began, r.Received), "+"+between(r.Received, r.Answered).String(), r.ResponseStatus.Code, r.Verb, what)
	}
}

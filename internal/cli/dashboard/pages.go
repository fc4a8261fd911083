package dashboard

import (
	"bytes"
	"encoding/json"
	"html/template"
	"net/http"
	"strings"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/cli/cluster"
	"github.com/waybill-dev/waybill/internal/cli/report"
	"github.com/waybill-dev/waybill/internal/printable"
)

var (
	overviewTemplate = parse("overview.html")
	operatorTemplate = parse("operator.html", "graph.html")
	missingTemplate  = parse("missing.html")
)

func parse(names ...string) *template.Template {
	paths := []string{"templates/layout.html"}
	for _, name := range names {
		paths = append(paths, "templates/"+name)
	}
	return template.Must(template.New("layout.html").Funcs(template.FuncMap{
		"age":           report.Age,
		"spans":         spans,
		"tone":          tone,
		"conditionTone": conditionTone,
		"plural":        func(n int32, noun string) string { return plural(int(n), noun) },
	}).ParseFS(files, paths...))
}

// page is what the layout is given.
type page struct {
	Title, JSON string
	Server      string
	// Lost says why the cluster cannot be reached.
	Lost string
	Body any
}

func (d *Dashboard) overviewPage(w http.ResponseWriter, _ *http.Request) {
	s := d.watch.Snapshot()
	body := newOverview(s)
	d.render(w, http.StatusOK, s, overviewTemplate, page{Title: body.Headline(), JSON: "/api/operators", Body: body})
}

func (d *Dashboard) operatorPage(w http.ResponseWriter, r *http.Request) {
	s, name := d.watch.Snapshot(), r.PathValue("name")
	op := s.Operators.Named(name)
	if op == nil {
		d.render(w, http.StatusNotFound, s, missingTemplate, page{Title: "No such Operator", JSON: "/api/operators", Body: printable.Line(name)})
		return
	}
	d.render(w, http.StatusOK, s, operatorTemplate, page{Title: name, JSON: "/api/operators/" + name, Body: d.newDetail(s, op)})
}

func (d *Dashboard) render(w http.ResponseWriter, code int, s cluster.Snapshot, t *template.Template, p page) {
	p.Server = d.server
	if err := s.Operators.Err; err != nil {
		p.Lost = printable.Line(err.Error())
	}
	var html bytes.Buffer
	if err := t.Execute(&html, p); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(code)
	_, _ = html.WriteTo(w) // the browser has gone
}

func (d *Dashboard) operatorsJSON(w http.ResponseWriter, _ *http.Request) {
	s := d.watch.Snapshot()
	writeJSON(w, report.List[report.Operator]{Items: newOverview(s).Operators}, s.Operators.Err)
}

func (d *Dashboard) catalogsJSON(w http.ResponseWriter, _ *http.Request) {
	s := d.watch.Snapshot()
	writeJSON(w, report.List[report.Catalog]{Items: report.OnCatalogs(s.Catalogs.Items)}, s.Catalogs.Err)
}

func (d *Dashboard) operatorJSON(w http.ResponseWriter, r *http.Request) {
	s := d.watch.Snapshot()
	switch op := s.Operators.Named(r.PathValue("name")); {
	case s.Operators.Err != nil:
		writeJSON(w, nil, s.Operators.Err)
	case op == nil:
		respond(w, http.StatusNotFound, failure{Error: "there is no Operator of that name"})
	default:
		writeJSON(w, d.newDetail(s, op), nil)
	}
}

type failure struct {
	Error string `json:"error"`
}

// writeJSON gives no data while the cluster is lost: a page can say that it is
// out of date, but a program would not look.
func writeJSON(w http.ResponseWriter, value any, lost error) {
	if lost != nil {
		respond(w, http.StatusServiceUnavailable, failure{Error: printable.Line(lost.Error())})
		return
	}
	respond(w, http.StatusOK, value)
}

func respond(w http.ResponseWriter, code int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(value) // the browser has gone
}

// span is a stretch of a message.
type span struct {
	Text string
	Code bool
}

// spans splits a message at its backquotes, if they come in pairs.
func spans(message string) []span {
	if strings.Count(message, "`")%2 != 0 {
		return []span{{Text: message}}
	}
	var parts []span
	for i, text := range strings.Split(message, "`") {
		parts = append(parts, span{Text: text, Code: i%2 == 1})
	}
	return parts
}

// conditionTone says whether a condition is good news, since True is not for all of them.
func conditionTone(c report.Condition) string {
	switch c.Type {
	case v1alpha1.ConditionStalled, v1alpha1.ConditionDrifted:
		return "bad"
	case v1alpha1.ConditionUpgradeHeld, v1alpha1.ConditionDeprecated:
		return "held"
	case v1alpha1.ConditionResolved, v1alpha1.ConditionInstalled, v1alpha1.ConditionHealthy, v1alpha1.ConditionReady:
		if c.Status == "True" {
			return "good"
		}
		return "unmet"
	}
	return "other"
}

package dashboard

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/test/staged"
)

var screenshots = flag.String("screenshots", "", "save a picture of each page, light and dark, in this folder")

// tab is a tab of headless Chromium.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T) context.Context {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		path, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
			chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1200, 900),
			chromedp.Flag("no-sandbox", os.Geteuid() == 0), // Chromium's sandbox does not start as root
			chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
			chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		)...)
		t.Cleanup(stop)
		ctx, closeTab := chromedp.NewContext(ctx)
		t.Cleanup(closeTab)
		require.NoError(t, chromedp.Do(ctx))
		return ctx
	}
	t.Skip("Chromium is not on PATH, so the dashboard is not tested in a browser")
	return nil
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, steps...))
}

// await waits until a JavaScript expression has a value.
func (b tab) await(expression, want string) {
	b.t.Helper()
	require.EventuallyWithT(b.t, func(t *assert.CollectT) {
		got, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
		assert.NoError(t, err)
		assert.Equal(t, want, got)
	}, patience, tick, expression)
}

// shows waits until the visible elements that selector matches have these texts.
func (b tab) shows(selector string, texts ...string) {
	b.t.Helper()
	b.await(fmt.Sprintf("[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.textContent).join('|')", selector),
		strings.Join(texts, "|"))
}

func (b tab) picture(name string) {
	if *screenshots == "" {
		return
	}
	for _, look := range []struct {
		scheme string
		width  int64
	}{{"dark", 390}, {"dark", 1200}, {"light", 1200}} {
		b.do(chromedp.EmulateViewport(look.width, 700))
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}},
		})
		require.NoError(b.t, err)
		png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		require.NoError(b.t, err)
		file := filepath.Join(*screenshots, fmt.Sprintf("%s-%s-%d.png", name, look.scheme, look.width))
		require.NoError(b.t, os.WriteFile(file, png, 0o644))
	}
}

func TestInBrowser(t *testing.T) {
	const names = "tbody th a"
	browser := openBrowser(t)
	url, stop := serve(t, plane.Config, "127.0.0.1:0")
	b := tab{t, browser}
	b.do(chromedp.Navigate(url))
	b.shows("h1", "No Operators yet")
	b.picture("empty")
	c := populate(t)

	t.Run("changes arrive with no reload, the urgent first", func(t *testing.T) {
		b := tab{t, browser}
		b.shows(names, "autoscaler", "queue", "charts", "certificates", "markup")
		b.shows("h1", "1 of 5 Operators needs attention")
		b.shows("h3", "community")
		b.shows(".why code", "waybill approve charts")
		b.picture("overview")
	})

	t.Run("the keyboard filters, and an update keeps filter and focus", func(t *testing.T) {
		b := tab{t, browser}
		// Unlike a keyboard, chromedp types the character of a key whose default was prevented.
		b.do(chromedp.KeyEvent("/"), chromedp.KeyEvent(kb.Backspace), chromedp.KeyEvent("ready c"))
		b.shows(names, "queue", "certificates", "markup")
		b.do(chromedp.KeyEvent("ert"))
		b.shows(names, "certificates")
		b.do(chromedp.KeyEvent(kb.Tab))
		require.NoError(t, staged.Apply(t.Context(), c, "{kind: Operator, metadata: {name: late}, spec: {packageName: late}}"))
		b.shows("#count-all", "6")
		b.shows(names, "certificates")
		b.await("document.activeElement.id", "to-certificates")
		b.do(chromedp.KeyEvent(kb.Enter))
		b.shows("h1", "certificates")

		b.do(chromedp.Navigate(url + "?show=held"))
		b.shows(names, "charts")
	})

	t.Run("the graph marks installed, path and target", func(t *testing.T) {
		b := tab{t, browser}
		b.do(chromedp.Navigate(url + "/operators/autoscaler"))
		b.shows("figcaption b", "stable")
		b.shows(".stop.installed .number", "2.4.0")
		b.shows(".stop.via .number", "2.5.0", "2.7.0")
		b.shows(".stop.target .number", "2.7.1")
		b.await("document.querySelectorAll('.edge.path').length", "3")
		b.shows("#events b", "WorkloadFailed")
		b.picture("operator")
	})

	t.Run("markup in a catalog stays text", func(t *testing.T) {
		b := tab{t, browser}
		const injected = "window.injected ?? document.querySelector('main :is(script, img, u, li i, .message b)')"
		b.do(chromedp.Navigate(url + "/operators/markup"))
		b.shows("#description", "<script>window.injected = true</script>")
		b.shows("figcaption b", "<u>stable</u>")
		b.shows("#conditions .message", "<img src=x onerror=alert(1)> Use <b>another</b>.")
		b.await(injected, "null")
		b.do(chromedp.Navigate(url), chromedp.Click("summary"))
		b.shows("details li", "package <i>broken</i> has no channel")
		b.await(injected, "null")
	})

	t.Run("a lost cluster is said, and outlasted", func(t *testing.T) {
		b := tab{t, browser}
		link := &link{}
		url, _ := serve(t, link.to(plane.Config), "127.0.0.1:0")
		b.do(chromedp.Navigate(url))
		b.shows(".link span", "Live")
		link.set(false)
		b.shows(".link span", "Disconnected")
		b.await("document.getElementById('lost').textContent.includes('cannot reach the cluster')", "true")
		b.shows("#count-all", "6")
		b.picture("lost")
		code, _ := request(t, http.MethodGet, url+"/api/operators", "")
		assert.Equal(t, http.StatusServiceUnavailable, code)

		require.NoError(t, staged.Apply(t.Context(), c, "{kind: Operator, metadata: {name: unheard}, spec: {packageName: unheard}}"))
		link.set(true)
		b.shows(".link span", "Live")
		b.shows("#count-all", "7")
	})

	t.Run("so is a dashboard that stops", func(t *testing.T) {
		b := tab{t, browser}
		b.do(chromedp.Navigate(url))
		stop()
		b.shows("#stopped code", "waybill dashboard")
		serve(t, plane.Config, strings.TrimPrefix(url, "http://"))
		b.shows(".link span", "Live")
	})
}

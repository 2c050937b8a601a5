// Package dashboard tests the dashboard's page in Chromium, and measures it on
// a large fleet. It is in this module to keep the browser's driver out of virga's.
package dashboard

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/virga/virga/internal/test/testkit"
)

var screenshots = flag.String("screenshots", "", "save pictures of the page in this folder")

// A tab is a browser with one page open. Whatever the page reports as an error
// fails the test, breaches of its content policy included.
type tab struct {
	t   testing.TB
	ctx context.Context
}

func open(t testing.TB, url string) tab {
	t.Helper()
	program, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("chromium is not on PATH")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0)) // root gets no browser otherwise
	ctx, release := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var listening sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		release()
		listening.Wait()
	})

	b := tab{t, ctx}
	b.do(chromedp.EmulateViewport(1440, 900))
	console := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range console {
			// Tests stop servers, so a failed request is no fault of the page's.
			if err == nil && (message.Type == chromedp.ConsoleException || message.Type == chromedp.ConsoleError && message.Source != "network") {
				t.Errorf("the page reports: %s", message.Text)
			}
		}
	})
	b.do(chromedp.Navigate(url))
	return b
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// eval runs a script, with args put in as JSON for each $$ in turn.
func eval[T any](b tab, script string, args ...any) T {
	b.t.Helper()
	for _, arg := range args {
		literal, _ := json.Marshal(arg)
		script = strings.Replace(script, "$$", string(literal), 1)
	}
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	if err != nil {
		b.t.Fatalf("%s: %v", script, err)
	}
	return result
}

// shows waits until an element that the selector finds has the text in it.
func (b tab) shows(selector, text string) {
	b.t.Helper()
	found := false
	defer func() {
		if !found {
			b.t.Log("the page:\n", eval[string](b, `document.body.innerText`))
		}
	}()
	testkit.Eventually(b.t, fmt.Sprintf("%s to show %q", selector, text), func() bool {
		found = eval[bool](b, `new Promise((done) => setTimeout(done, 30)).then(() =>
			[...document.querySelectorAll($$)].some((e) => e.textContent.includes($$)))`, selector, text)
		return found
	})
}

// keepsShowing is shows, and fails unless that holds for n more updates.
func (b tab) keepsShowing(selector, text string, n int) {
	b.t.Helper()
	b.shows(selector, text)
	for range n {
		b.awaitUpdates(1)
		if shown := eval[string](b, `document.querySelector($$)?.textContent ?? ""`, selector); !strings.Contains(shown, text) {
			b.t.Fatalf("%s no longer shows %q, but %q", selector, text, shown)
		}
	}
}

// click uses the mouse, so it fails on what is hidden or covered.
func (b tab) click(selector string) {
	b.t.Helper()
	b.shows(selector, "")
	at := eval[[2]float64](b, `{
		const e = document.querySelector($$);
		e.scrollIntoView({block: "nearest"});
		const box = e.getBoundingClientRect();
		[box.x + box.width / 2, box.y + box.height / 2];
	}`, selector)
	b.do(chromedp.MouseClickXY(at[0], at[1]))
}

// filter types in the page's filter, which it reaches by its shortcut.
func (b tab) filter(text string) {
	b.t.Helper()
	// KeyEvent would type the character even though the page takes the key.
	if _, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: "/", Text: "/"}); err != nil {
		b.t.Fatal(err)
	}
	b.do(chromedp.KeyEvent(text))
}

// visit goes to a page and waits for its title.
func (b tab) visit(fragment, title string) {
	b.t.Helper()
	eval[string](b, `location.hash = $$`, fragment)
	b.shows("h1", title)
}

// awaitUpdates returns how long the page's script took over each of n more updates.
func (b tab) awaitUpdates(n int) []float64 {
	b.t.Helper()
	return eval[[]float64](b, `new Promise((done, fail) => {
		const times = [];
		setTimeout(() => fail(new Error("the page is not updating")), $$);
		new PerformanceObserver((list) => times.push(...list.getEntries().map((e) => e.duration)) >= $$ && done(times)).observe({type: "measure"});
	})`, testkit.MaxWait.Milliseconds(), n)
}

func (b tab) prefer(scheme string) {
	b.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		b.t.Fatal(err)
	}
}

// inspect checks that the page fits screens of several widths, and saves
// pictures of it if asked to.
func (b tab) inspect(name string) {
	b.t.Helper()
	for _, look := range []struct {
		suffix, scheme string
		width          int64
	}{{"", "light", 1366}, {"-dark", "dark", 1180}, {"-narrow", "light", 375}} {
		b.prefer(look.scheme)
		b.do(chromedp.EmulateViewport(look.width, 768))
		spills := eval[[]string](b, `[document.documentElement, ...document.querySelectorAll(".card, td:has(.badge), .who")]
			.filter((e) => e.scrollWidth > e.clientWidth + 1).map((e) => e.innerText.slice(0, 40))`)
		if len(spills) > 0 {
			b.t.Errorf("%s is too wide for %d pixels: %q", name, look.width, spills)
		}
		if *screenshots == "" {
			continue
		}
		b.do(chromedp.EmulateViewport(look.width, eval[int64](b, `scrollTo(0, 0), document.documentElement.scrollHeight`)))
		picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		if err == nil {
			err = os.WriteFile(filepath.Join(*screenshots, name+look.suffix+".png"), picture, 0o644)
		}
		if err != nil {
			b.t.Fatal(err)
		}
	}
	b.do(chromedp.EmulateViewport(1440, 900))
}

//go:build integration && browser

package main

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/regatta-ml/regatta/test/browser"
)

// browserTab is a page in Chromium. An exception fails the test, and so does any console message unless allowConsoleMessages is set.
type browserTab struct {
	*user
	ctx                  context.Context //nolint:containedctx // chromedp identifies a tab by its context.
	allowConsoleMessages atomic.Bool
}

func (u *user) openTab(address string) *browserTab {
	ctx, closeBrowser := browser.Start(context.WithoutCancel(u.Context()))
	b, consoleClosed := &browserTab{user: u, ctx: ctx}, make(chan struct{})
	b.runActions()
	messages := chromedp.Console(ctx)
	go func() {
		defer close(consoleClosed)
		for message, err := range messages {
			if err == nil && (!b.allowConsoleMessages.Load() || message.IsException()) {
				u.Errorf("unexpected console message: %s", message)
			}
		}
	}()
	u.Cleanup(func() {
		closeBrowser()
		<-consoleClosed
	})
	b.runActions(chromedp.Navigate(address))
	return b
}

func (b *browserTab) runActions(actions ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	b.must(chromedp.Do(b.ctx, actions...))
}

// waitForMatch waits until the string value of a JavaScript expression matches pattern.
// In the expression, all(selector) returns the text of the matching elements, joined with "|".
func (b *browserTab) waitForMatch(expression, pattern string) {
	b.Helper()
	script := `(all => String(` + expression + `))(s => [...document.querySelectorAll(s)].map(e => e.innerText).join("|"))`
	var actual string
	defer func() {
		if b.Failed() {
			b.Logf("%s was %q", expression, actual)
		}
	}()
	b.await(expression+" matched "+pattern, func() bool {
		var err error
		actual, err = chromedp.Run(b.ctx, chromedp.Evaluate[string](script))
		b.must(err)
		return regexp.MustCompile(pattern).MatchString(actual)
	})
}

// pressEnter moves the focus to an element and presses Enter.
func (b *browserTab) pressEnter(selector string) {
	b.Helper()
	b.waitForMatch(fmt.Sprintf("(e => (e?.focus(), e === document.activeElement))(document.querySelector(%q))", selector), "true")
	b.runActions(chromedp.KeyEvent(kb.Enter))
}

const (
	trialTable = `table[aria-label="trials"]`
	markup     = `<img src=x onerror=console.error(1)>`
	// chartLabels evaluates to the label of each chart that is not blank.
	chartLabels = `[...document.querySelectorAll("canvas:not([hidden])")].filter(c => c.toDataURL().length > 3000)` +
		`.map(c => c.ariaLabel).join("|")`
)

// assertResultPages navigates the pages of a finished Experiment, which are the same in the dashboard and in a report.
func (b *browserTab) assertResultPages() {
	b.waitForMatch(`all(".figure")`, `(?s)^loss\s+1\s+e-\w+\|6\s+of 6 trials$`)
	b.waitForMatch(chartLabels, `^loss of 6 trials.*\|6 curves of loss.*\|Parallel coordinates of 6.*\|`+
		`loss against n\|loss against tag\|A Pareto front of 3 .*\|When each of 6`)
	b.waitForMatch(`all(".bars dt")`, `^n\|tag$`)
	b.pressEnter(trialTable + " th:nth-child(3) button")
	b.waitForMatch(`all('`+trialTable+` td:nth-child(3)')`, `^1\|1\|2\|2\|10\|10$`)
	b.pressEnter(trialTable + " th:nth-child(3) button")
	b.waitForMatch(`all('`+trialTable+` td:nth-child(3)') + all("[aria-sort=descending]")`, `^10\|10\|2\|2\|1\|1loss$`)
	b.pressEnter(trialTable + " th:nth-child(6) button")
	b.waitForMatch(`all('`+trialTable+` td:nth-child(6)')`, "^"+regexp.QuoteMeta(markup))
	b.pressEnter(trialTable + " a")
	b.waitForMatch(`all(".log")`, "^"+regexp.QuoteMeta("tag "+markup+" red\nloss=20"))
	b.waitForMatch(`document.activeElement.tagName + " " + document.images.length + " " + `+chartLabels, "^H1 0 1 curves of loss")
	b.pressEnter("nav a[href$='/e']")
	b.runActions(chromedp.EmulateViewport(360, 700))
	b.waitForMatch(`all("h1") + " " + document.documentElement.scrollWidth`, `^e 3[0-6]\d$`)
	b.waitForMatch(`getComputedStyle(document.body).color`, `^rgb\(26,`)
	b.pressEnter("#theme")
	b.waitForMatch(`getComputedStyle(document.body).color`, `^rgb\(227,`)
}

func TestBrowserFollowsAnExperiment(t *testing.T) {
	u := newUser(t)
	address, ui := u.startDashboard()
	b := u.openTab(address.String())
	b.waitForMatch(`all(".welcome:not([hidden]) h2")`, "Nothing has been run")

	u.write("fit.sh", `printf 'tag %s \033[31mred\033[0m\n' "$2"; echo loss=20; echo loss=15 speed=$1; `+
		`until [ -e go ]; do sleep 0.05; done; echo loss=$1`)
	u.write("tune.sh", `exec regatta tune --name e "$@" -p n=1,2,10 -p 'tag=plain,`+markup+`' `+
		`--minimize loss --maximize speed --algorithm grid --trials 6 -j 2 -- sh fit.sh {n} {tag}`)
	tune := exec.CommandContext(u.Context(), "sh", "tune.sh", "-n", u.namespace, "--state", u.state)
	tune.Dir = u.dir
	u.must(tune.Start())
	b.pressEnter("main a")
	b.waitForMatch(`all('`+trialTable+` td:nth-child(2)') + all('`+trialTable+` td:nth-child(3)')`, `^Running\|Running15\|15$`)
	b.waitForMatch(chartLabels, "^2 curves of loss")
	b.pressEnter(trialTable + " a")
	b.waitForMatch(`all(".log")`, `loss=15 speed=\d+$`)
	u.write("go", "")
	b.waitForMatch(`all(".log") + all(".title .badge")`, `speed=\d+\nloss=\d+Succeeded$`)
	b.runActions(chromedp.Evaluate[chromedp.Void]("history.back()"))
	u.must(tune.Wait())
	b.assertResultPages()

	u.start("", "report", "e").exits(0)
	b.allowConsoleMessages.Store(true)
	u.start("", "delete", "e").exits(0)
	b.waitForMatch(`all("main")`, "There is no experiment e in the namespace")
	u.must(ui.Process.Signal(os.Interrupt))
	b.waitForMatch(`all("#error-banner")`, "regatta ui does not answer")

	u.openTab((&url.URL{Scheme: "file", Path: filepath.Join(u.dir, "e.html")}).String()).assertResultPages()
}

func TestBrowserShowsJobsAndNetworks(t *testing.T) {
	u := newUser(t)
	u.write("array.sh", "#!/bin/sh\n#SBATCH -a 1-30\necho element $SLURM_ARRAY_TASK_ID")
	job := trainingJob{replicas: "Master:1 Worker:1", script: "[ $RANK = 1 ] || exec sleep 1000; echo '" + markup + "'; exit 3"}
	u.start(job.String()+`---
{apiVersion: kubeflow.org/v1beta1, kind: Experiment, metadata: {name: nas}, spec: {
  objective: {type: maximize, objectiveMetricName: acc}, maxTrialCount: 1, parallelTrialCount: 1,
  algorithm: {algorithmName: enas},
  nasConfig: {graphConfig: {numLayers: 3, inputSizes: [8], outputSizes: [2]},
    operations: [{operationType: conv}, {operationType: pool}]},
  trialTemplate: {primaryContainerName: m, trialParameters: [{name: a, reference: architecture}],
    trialSpec: {apiVersion: batch/v1, kind: Job, spec: {template: {spec: {restartPolicy: Never,
      containers: [{name: m, image: none, command: [echo, acc=1, "${trialParameters.a}"]}]}}}}}}}`,
		"run", "-", "array.sh").exits(1)
	address, _ := u.startDashboard()
	b := u.openTab(address.String())

	b.pressEnter("a[href$='pytorchjob/j']")
	b.waitForMatch(`all(".finding")`, "(?s)j-worker-0 was the first to fail.*"+regexp.QuoteMeta(markup))
	b.waitForMatch(`all("table[aria-label=events] td")`, "j-worker-0 exited with code 3")
	b.waitForMatch(`all("table[aria-label=pods] .badge")`, `^Stopped\|Failed$`)
	b.pressEnter("a[href$='pod/j-worker-0']")
	b.waitForMatch(`all(".log")`, "^"+regexp.QuoteMeta(markup)+"$")

	b.pressEnter(".brand")
	b.pressEnter("a[href$='jobrun/array']")
	b.waitForMatch(`all("h1")`, "array")
	b.pressEnter(".tools button:last-child")
	b.waitForMatch(`all(".tools span")`, "^26–30 of 30")
	b.pressEnter("table a")
	b.waitForMatch(`all(".log")`, "^element 26$")

	b.pressEnter(".brand")
	b.pressEnter("a[href$='experiment/nas']")
	b.pressEnter(trialTable + " a")
	b.waitForMatch(`all("h1") + document.querySelector(".network")?.ariaLabel`, `^nas-\w+Layer 1: (conv|pool).*Layer 3: `)
}

func TestBrowserShowsTiesAndUnrankedTrials(t *testing.T) {
	u := newUser(t)
	u.run(experiment{
		values:    "'1', '2', '3'",
		objective: "type: minimize, objectiveMetricName: loss, additionalObjectives: [{type: minimize, objectiveMetricName: size}]",
		spec:      "parallelTrialCount: 1",
		script:    "case @ in 1) echo loss=1 size=9;; 2) echo loss=1 size=5;; *) echo loss=0.5 size=1; echo loss=nan;; esac",
	}.String(), 0)
	u.start("", "report", "e", "--no-logs").exits(0)
	// A status that the first release stored can mark the dominated trial as the best.
	content, err := os.ReadFile(filepath.Join(u.dir, "e.html"))
	u.must(err)
	page := string(content)
	marked := strings.Replace(page, `"state":"Succeeded","scores":[1,9]`, `"state":"Succeeded","mark":"best","scores":[1,9]`, 1)
	u.equal("whether the dominated trial was found in the report", marked != page, true)
	u.write("e.html", marked)
	b := u.openTab((&url.URL{Scheme: "file", Path: filepath.Join(u.dir, "e.html")}).String())
	b.waitForMatch(chartLabels, `A Pareto front of 1 `)
	b.waitForMatch(`all('`+trialTable+` .badge.bad')`, `^Diverged$`)
}

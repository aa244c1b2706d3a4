package main

import (
	"context"
	"fmt"

	"github.com/chromedp/chromedp"

	"github.com/regatta-ml/regatta/test/browser"
)

// pages times each page in a browser that is already running, from an empty tab until a frame has been drawn with some element in it.
func pages(ctx context.Context, f *figures, address, trial string) error {
	ctx, closeBrowser := browser.Start(ctx)
	defer closeBrowser()
	if err := chromedp.Do(ctx); err != nil {
		return err
	}
	for _, page := range []struct{ row, path, awaited string }{
		{"dashboard, the list", "", "tbody a"},
		{"dashboard, the Experiment's charts and table", "default/experiment/e", "tbody a"},
		{"dashboard, its importance too", "default/experiment/e", ".bars"},
		{"dashboard, a trial with its log", "default/trial/" + trial, ".log:not([hidden])"},
	} {
		drawn := fmt.Sprintf(`new Promise(done => {
			const look = () => document.querySelector(%q) ? requestAnimationFrame(() => setTimeout(done)) : setTimeout(look, 5); look() })`, page.awaited)
		err := f.time(page.row, func() error {
			return chromedp.Do(ctx, chromedp.Navigate("about:blank"), chromedp.Navigate(address+"#/"+page.path), chromedp.Evaluate[chromedp.Void](drawn, chromedp.EvalAwaitPromise))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

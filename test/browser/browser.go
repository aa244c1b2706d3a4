// Package browser starts the headless Chromium that the dashboard's tests and its benchmark drive.
package browser

import (
	"context"
	"os"
	"slices"

	"github.com/chromedp/chromedp"
)

// Start returns the context of a tab in a new browser, which is looked for in PATH, and what closes that.
func Start(ctx context.Context) (context.Context, func()) {
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]), chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), // it has no business anywhere else
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))                             // as root it refuses to start otherwise
	ctx, release := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	return ctx, func() {
		closeTab()
		release()
	}
}

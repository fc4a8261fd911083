// Demo shows Waybill at work on a throwaway API server, with the real waybill
// and kubectl programs. With -sandbox it keeps the cluster up to play with.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

var errControllerStopped = errors.New("the controller has stopped")

func main() {
	waybill := flag.String("waybill", "bin/waybill", "path of the waybill program")
	keep := flag.Bool("sandbox", false, "keep the cluster up until Ctrl-C, in place of the story")
	bundles := flag.String("bundles", "", "for -sandbox, a folder of bundles to publish in place of the samples")
	flag.Parse()

	signal.Ignore(syscall.SIGPIPE) // so that "make demo | head" cleans up too
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *waybill, *keep, *bundles)
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, waybill string, keep bool, bundles string) (err error) {
	if bundles != "" {
		if bundles, err = existing(bundles); err != nil {
			return fmt.Errorf("BUNDLES must name a folder of bundles: %w", err)
		}
	}
	s, err := newStage(waybill)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.stop()) }()
	if err := s.start(ctx); err != nil {
		return err
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		<-s.controller.Exited()
		cancel(errControllerStopped)
	}()
	if keep {
		err = s.sandbox(ctx, bundles)
	} else {
		err = s.play(ctx, story(s.cluster.Registry.Host))
	}
	if errors.Is(context.Cause(ctx), errControllerStopped) {
		err = errControllerStopped
	}
	if err != nil {
		return fmt.Errorf("%w\n\nThe controller's log ends with:\n%s", err, s.controller.Tail())
	}
	return nil
}

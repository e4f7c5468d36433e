// Command image packs static programs into a container image, with no Docker and
// no base image. The same programs always give the same digest.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(args []string, out io.Writer) error {
	flags := flag.NewFlagSet("image [flags] PROGRAM...", flag.ExitOnError)
	imageName := flags.String("name", "", "the image's name and tag")
	arch := flags.String("arch", runtime.GOARCH, "the architecture that the programs were built for")
	output := flags.String("output", "", "write an archive that docker, podman, kind and ctr can load")
	push := flags.Bool("push", false, "send the image to its registry, with the credentials of docker login")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() == 0 || (*output == "" && !*push) {
		return errors.New("give -output or -push, and at least one program")
	}
	tag, err := name.NewTag(*imageName)
	if err != nil {
		return fmt.Errorf("%q is no image name of the form REGISTRY/weir:TAG: %w", *imageName, err)
	}
	image, err := assemble(*arch, flags.Args())
	if err != nil {
		return err
	}
	if *output != "" {
		if err := tarball.WriteToFile(*output, tag, image); err != nil {
			return fmt.Errorf("writing %s: %w", *output, err)
		}
	}
	if *push {
		if err := remote.Write(tag, image, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
			return fmt.Errorf("pushing %s: %w; check the name, and that you are logged in to %s", tag, err, tag.RegistryStr())
		}
	}
	digest, err := image.Digest()
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s@%s\n", tag, digest)
	return nil
}

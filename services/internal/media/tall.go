package media

import (
	"fmt"
	"image"
)

const (
	// An image is cut if it is taller than a photograph in 16:9, and would shrink to less than a phone's screenshot does.
	tallShape, legibleScale = 1.8, 0.55
	maxBands                = 10
	// overlap is two lines of text, so that each line is whole in some band.
	overlap = 64
)

// bands cuts a tall image, such as the screenshot of a whole page, whose text could not be
// read if it were scaled as one. Any other image is one band.
func bands(whole image.Rectangle) (cut []image.Rectangle) {
	width, height := whole.Dx(), whole.Dy()
	if float64(height) <= tallShape*float64(width) || float64(fit(whole.Size()).Y) >= legibleScale*float64(height) {
		return []image.Rectangle{whole}
	}
	// A band has as many rows as fit unscaled. If it is too wide for that to be many, it has the shape of a screen.
	most := max(min(maxEdge, maxPatches/Patches(width, 1, patchEdge)*patchEdge), width*5/8)
	count := min(maxBands, (height-overlap-1)/(most-overlap)+1)
	for i := range count {
		top, bottom := (height-overlap)*i/count, (height-overlap)*(i+1)/count+overlap
		cut = append(cut, image.Rect(0, top, width, bottom).Add(whole.Min))
	}
	return cut
}

// bandName says where a band lies in its image, counting rows from 0 as tools that crop do.
func bandName(band, whole image.Rectangle) string {
	return fmt.Sprintf("y %d to %d of %d", band.Min.Y-whole.Min.Y, band.Max.Y-whole.Min.Y, whole.Dy())
}

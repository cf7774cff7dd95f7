package media

import (
	"image"
	"image/draw"
)

// shrink scales an area of an image, giving each new pixel the mean of what it covers. It works a
// row at a time: for a photograph of 12 megapixels it allocates 4 MB, where x/image/draw's
// BiLinear allocates 116 MB and takes three times as long.
func shrink(source image.Image, from image.Rectangle, size image.Point) *image.RGBA {
	out := image.NewRGBA(image.Rectangle{Max: size})
	if from.Size() == size {
		draw.Draw(out, out.Rect, source, from.Min, draw.Src)
		return out
	}
	// Lengths are in units that divide both sizes: an old pixel is size.X wide, and a new one from.Dx().
	row := image.NewRGBA(image.Rect(0, 0, from.Dx(), 1))
	narrow, sums := make([]uint64, 4*size.X), make([]uint64, 4*size.X)
	area, missing, next := uint64(from.Dx())*uint64(from.Dy()), from.Dy(), out.Pix
	for y := from.Min.Y; y < from.Max.Y; y++ {
		draw.Draw(row, row.Rect, source, image.Pt(from.Min.X, y), draw.Src)
		shrinkRow(narrow, row.Pix)
		share := min(size.Y, missing)
		for i, value := range narrow {
			sums[i] += value * uint64(share)
		}
		if missing -= share; missing == 0 {
			for i, value := range narrow {
				next[i], sums[i] = uint8((sums[i]+area/2)/area), value*uint64(size.Y-share)
			}
			next, missing = next[len(sums):], from.Dy()-(size.Y-share)
		}
	}
	return out
}

// shrinkRow sums each channel of the old pixels, weighted by their share of a new one.
func shrinkRow(sums []uint64, pixels []byte) {
	oldWidth, newWidth := uint64(len(sums)/4), uint64(len(pixels)/4)
	var r, g, b, a uint64
	for missing := newWidth; len(pixels) >= 4; pixels = pixels[4:] {
		pr, pg, pb, pa := uint64(pixels[0]), uint64(pixels[1]), uint64(pixels[2]), uint64(pixels[3])
		share := min(oldWidth, missing)
		r, g, b, a = r+pr*share, g+pg*share, b+pb*share, a+pa*share
		if missing -= share; missing == 0 {
			sums[0], sums[1], sums[2], sums[3] = r, g, b, a
			rest := oldWidth - share
			r, g, b, a = pr*rest, pg*rest, pb*rest, pa*rest
			sums, missing = sums[4:], newWidth-rest
		}
	}
}

func isOpaque(m image.Image) bool {
	known, ok := m.(interface{ Opaque() bool })
	return ok && known.Opaque()
}

// flatten puts white behind what is transparent, or black if white would hide the drawing.
func flatten(m *image.RGBA) *image.RGBA {
	if m.Opaque() {
		return m
	}
	var dark, light int
	for p := m.Pix; len(p) >= 4; p = p[4:] {
		if alpha := int(p[3]); 10*int(min(p[0], p[1], p[2])) > 9*alpha {
			light += alpha
		} else {
			dark += alpha
		}
	}
	for p := m.Pix; len(p) >= 4; p = p[4:] {
		// The colours are already multiplied by their alpha, which is how they look on black.
		if behind := 255 - p[3]; light <= 100*dark {
			p[0], p[1], p[2] = p[0]+behind, p[1]+behind, p[2]+behind
		}
		p[3] = 255
	}
	return m
}

// orientation is EXIF's number for how an image is to be turned and mirrored. Models ignore it.
type orientation uint16

const upright orientation = 1

func (o orientation) size(stored image.Point) image.Point {
	if o >= 5 {
		return image.Pt(stored.Y, stored.X)
	}
	return stored
}

// apply returns the image as a viewer would show it.
func (o orientation) apply(stored *image.RGBA) *image.RGBA {
	if o <= upright {
		return stored
	}
	shown := image.NewRGBA(image.Rectangle{Max: o.size(stored.Rect.Size())})
	for y := range stored.Rect.Dy() {
		for x := range stored.Rect.Dx() {
			to := o.size(image.Pt(x, y))
			if o == 2 || o == 3 || o == 6 || o == 7 {
				to.X = shown.Rect.Dx() - 1 - to.X
			}
			if o == 3 || o == 4 || o == 7 || o == 8 {
				to.Y = shown.Rect.Dy() - 1 - to.Y
			}
			shown.SetRGBA(to.X, to.Y, stored.RGBAAt(x, y))
		}
	}
	return shown
}

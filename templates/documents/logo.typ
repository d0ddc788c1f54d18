// A logo alone, as large as it fits into the space that a document gives it. Each upload is tried with this.
#set document(date: datetime(year: 2000, month: 1, day: 1))
#set page(width: auto, height: auto, margin: 0pt, fill: none)
#set text(font: "Noto Sans")
#let logo = bytes(json(bytes(sys.inputs.logo)))
#context {
  let size = measure(image(logo))
  image(logo, width: calc.min(60mm, 18mm * (size.width / size.height)))
}

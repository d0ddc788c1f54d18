// A statement of account, with a part for each company and currency. `doc` comes from receivables/letters.py.
#let doc = json("/given/document.json")
#let (buyer, say) = (doc.buyer, doc.labels)
#let (accent, muted, tint) = (rgb("#1e3a5f"), rgb("#5b6573"), rgb("#f1f4f8"))
#let scripts = ("Arabic", "Hebrew", "Thai", "Devanagari", "CJK SC")
#let caption = text.with(size: 7.5pt, weight: "bold", fill: muted)
#let address(who) = [#strong(who.name) \ #who.postal_address.join("\n")]

#set document(title: say.title + " " + doc.date, author: doc.parts.first().seller.name, date: datetime(..doc.date_parts))
#set text(font: ("Noto Sans", ..scripts.map(name => "Noto Sans " + name)), size: 9pt, fill: rgb("#1b2129"), lang: doc.language)
#set page(
  paper: if doc.parts.first().seller.country in ("US", "CA") { "us-letter" } else { "a4" },
  margin: 20mm,
  footer: context align(right, text(size: 7pt, fill: muted, counter(page).display("1 / 1", both: true))),
)
#set table(inset: (x: 2mm, y: 2.2mm), stroke: (bottom: 0.5pt + rgb("#d5dae1"), rest: none))

#let listing(title, headings, rows) = {
  block(above: 9mm, sticky: true, text(size: 11pt, weight: "bold", fill: accent, title))
  table(
    columns: (27mm, 1fr, 27mm, 29mm, 29mm),
    align: (left, left, left, right, right),
    table.header(..headings.map(it => table.cell(stroke: (bottom: 0.8pt + accent), caption(it)))),
    ..rows.flatten(),
  )
}

#for (index, part) in doc.parts.enumerate() {
  if index > 0 { pagebreak() }
  text(size: 22pt, weight: "bold", fill: accent, say.title)
  v(4mm)
  grid(
    columns: (1fr, 1fr, auto),
    gutter: 7mm,
    address(part.seller),
    address(buyer),
    [#text(fill: muted, say.date) #doc.date \ #text(fill: muted, say.account) #buyer.reference],
  )
  block(above: 8mm, width: 100%, fill: tint, inset: 4mm, radius: 1mm, {
    text(size: 11pt, weight: "bold")[#say.balance #h(1fr) #part.balance]
    if part.overdue != "" [\ #say.overdue #h(1fr) #part.overdue]
    if part.seller.iban != "" [\ #text(fill: muted)[IBAN #part.seller.iban #h(3mm) #part.seller.bic]]
  })
  if part.open_items.len() == 0 { par(say.nothing_open) } else {
    listing(say.open_items, (say.date, say.description, say.due, say.amount, say.open), (
      part.open_items.map(it => (it.date, it.name, it.due, it.total, it.open)),
      if part.more == "" { () } else { ("", part.more, "", "", part.more_open) },
    ))
  }
  if part.movements.len() > 0 {
    listing(say.movements, (say.date, say.description, "", say.amount, say.balance), (
      ("", say.brought_forward, "", "", part.brought_forward),
      part.movements.map(it => (it.date, it.name, "", it.total, it.balance)),
    ))
  }
}

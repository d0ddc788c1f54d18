// Invoices and credit notes. docs/documents-out.md lists what `doc` holds, and how to use a copy of your own.
// A bill run prints thousands of these, and typst lays out each cell of a grid several times. So text is stacked or
// placed instead, and widths are estimated.
#let doc = json("/given/document.json")
#let logo() = bytes(json(bytes(sys.inputs.logo))) // As a function, it is decoded once for all documents.
#let (seller, buyer) = (doc.seller, doc.buyer)

#let accent = rgb("#1e3a5f")
#let muted = rgb("#5b6573")
#let tint = rgb("#f1f4f8")
#let hairline = 0.5pt + rgb("#d5dae1")

// Han characters are drawn differently from country to country.
#let han = (JP: "JP", KR: "KR", TW: "TC", HK: "HK", MO: "HK", CN: "SC")
#let han = han.at(buyer.country, default: han.at(seller.country, default: "SC"))
#let scripts = ("Arabic", "Hebrew", "Thai", "Devanagari", "CJK " + han)

// A user's text: right-to-left writing keeps its own order, and an endless word may break.
#let right-to-left = regex("[\u{590}-\u{8ff}\u{fb1d}-\u{fdff}\u{fe70}-\u{fefc}]")
#let endless() = regex("[\p{Latin}\p{Greek}\p{Cyrillic}\d_.@]{31,}") // Slow to build, and seldom needed.
#let words(value) = {
  if value.len() > 30 and value.split().any(word => word.len() > 30) {
    value = value.replace(endless(), word => word.text.clusters().chunks(8).map(array.join).join("\u{200b}"))
  }
  if value.contains(right-to-left) { "\u{2068}" + value + "\u{2069}" } else { value }
}
#let stacked(values) = values.filter(value => value != "").map(words).join("\n")
#let labelled(name, value) = if value == "" { "" } else { name + " " + value }
#let caption = text.with(size: 7.5pt, weight: "bold", fill: muted)
#let aside = text.with(size: 8pt, fill: muted)
#let side-by-side(widths, gap, ..parts) = stack(
  dir: ltr,
  spacing: gap,
  ..widths.zip(parts.pos()).map(((width, part)) => block(width: width, part)),
)
#let width-of(texts) = calc.max(..texts.map(it => it.clusters().len())) * 0.58em // That of a digit.
#let facts(..pairs) = {
  let pairs = pairs.pos().filter(pair => pair.last() != "")
  let indent = width-of(pairs.map(array.first)) + 3.5mm
  let fact((name, value)) = par(hanging-indent: indent, box(width: indent, text(fill: muted, name)) + value)
  stack(spacing: 2.4mm, ..pairs.map(fact))
}

#set text(font: ("Noto Sans", ..scripts.map(name => "Noto Sans " + name)), size: 9pt, fill: rgb("#1b2129"))
#set par(leading: 0.62em)

#let letter = seller.country in ("US", "CA")
#let small-print = block(width: if letter { 215.9mm } else { 210mm } - 64mm, text(size: 7pt, fill: muted, stacked((
  (seller.name, seller.registration, labelled("Tax ID", seller.tax_id)).filter(part => part != "").map(words).join("  ·  "),
  // Many short lines would crowd out the page.
  ..if seller.footer.len() > 4 { (seller.footer.join("  ·  "),) } else { seller.footer },
))))
#let footer = block(width: 100%, stroke: (top: hairline), inset: (top: 2.5mm), {
  place(right, text(size: 7pt, fill: muted, context [Page #counter(page).display("1 of 1", both: true)]))
  small-print
})

#show: body => context {
  set page(
    paper: if letter { "us-letter" } else { "a4" },
    margin: (x: 20mm, top: 20mm, bottom: measure(small-print).height + 20.5mm),
    header: context if here().page() > 1 { aside(words(query(<title>).first().value)) },
    footer: footer,
    footer-descent: 6mm,
    background: if doc.is_draft { rotate(-35deg, text(size: 120pt, weight: "bold", fill: luma(240))[DRAFT]) },
  )
  body
}

#side-by-side(
  (50% - 5mm, 50% - 5mm),
  10mm,
  if "logo" in sys.inputs {
    context {
      let size = measure(image(logo()))
      image(logo(), width: calc.min(60mm, 18mm * (size.width / size.height)))
    }
  } else {
    text(size: if seller.name.clusters().len() > 60 { 10pt } else { 14pt }, weight: "bold", fill: accent, words(seller.name))
  },
  align(right)[
    #text(size: 22pt, weight: "bold", fill: accent, if doc.is_draft [Draft #lower(doc.kind)] else { doc.kind })
    #v(-4mm)
    #text(size: 10.5pt, fill: muted, if doc.is_draft [Not yet issued] else { words(doc.number) })
  ],
)
#v(9mm)

#let party(role, who) = [
  #caption(role) \
  #text(weight: "bold", words(who.name)) \
  #stacked((..who.postal_address, labelled("Tax ID", who.tax_id), who.email))
]
#side-by-side(
  (50% - 33mm, 50% - 33mm, 52mm),
  7mm,
  party("From", seller),
  party(if doc.is_credit_note { "Credit to" } else { "Bill to" }, buyer),
  facts(
    ("Date", doc.date),
    ("Due", if doc.is_payable { text(weight: "bold", doc.due_date) } else { "" }),
    ("Account", words(buyer.reference)),
    ("Contract", if doc.contracts.len() == 1 { words(doc.contracts.first()) } else { "" }),
    ("Currency", doc.currency),
  ),
)
#v(6mm)

#if doc.credited.len() > 0 or doc.reason != "" {
  facts(
    ("Credits", doc.credited.map(it => words(it.number) + " of " + it.date).join(", ", default: "")),
    ("Reason", words(doc.reason)),
  )
  v(2mm)
}

#let figures(line) = (line.quantity, line.unit_price, line.tax, line.net)
#let headings = ("Quantity", "Unit price", if doc.taxes.len() > 0 { "Tax" } else { "" }, "Amount")
#let widths = headings.zip(..doc.lines.map(figures)).map(column => width-of(column) + 5mm)
#let number-width = width-of(("No.", str(doc.lines.len()))) + 3mm
#let row(number, description, figures) = {
  place(number)
  for (column, figure) in figures.enumerate() { place(right, dx: -widths.slice(column + 1).sum(default: 0mm), figure) }
  pad(left: number-width, right: widths.sum(), description)
}
#table(
  columns: 1fr,
  inset: (x: 2mm, y: 2.4mm),
  stroke: (bottom: hairline, rest: none),
  table.header(table.cell(
    stroke: (bottom: 0.8pt + accent),
    row(caption[No.], caption[Description], headings.map(caption)),
  )),
  ..for (index, line) in doc.lines.enumerate() {
    if doc.contracts.len() > 1 and (index == 0 or doc.lines.at(index - 1).contract != line.contract) {
      let name = text(weight: "bold", fill: accent)[Contract #words(line.contract)]
      (table.header(level: 2, table.cell(fill: tint, name)),)
    }
    let description = [#words(line.description) \ #aside(stacked((line.period, line.working)))]
    let cell = row(text(fill: muted, str(index + 1)), description, figures(line))
    // A long working may run over to the next page; any other line stays whole.
    (table.cell(breakable: line.working.len() > 1000, cell),)
  },
)
#v(2mm)

#let tax-name(tax) = if tax.code.ends-with(tax.rate) { tax.code } else { tax.code + " " + tax.rate }
#let sum(name, amount, ..style) = block(width: 100%, inset: 2mm, spacing: 0pt, ..style, {
  place(right, amount)
  pad(right: width-of((amount,)) + 4mm, name)
})
#align(right, block(width: 84mm, breakable: doc.taxes.len() > 20, {
  set align(left)
  sum([Net amount], doc.net)
  for tax in doc.taxes { sum([#words(tax-name(tax)) #aside[on #tax.taxable]], tax.tax) }
  if doc.taxes.len() > 1 { sum([Total tax], doc.tax) }
  set text(size: 11pt, weight: "bold", fill: white)
  sum(if doc.is_credit_note [Total credit] else [Total], doc.total, fill: accent, inset: (x: 2mm, y: 3mm))
}))
#for tax in doc.taxes.filter(tax => tax.exemption_reason != "") {
  pad(x: 2mm, aside(words(tax.code) + ": " + words(tax.exemption_reason)))
}

#if doc.is_payable and not doc.is_draft {
  v(5mm)
  block(breakable: false, width: 100%, fill: tint, inset: 4mm, radius: 1mm, {
    text(weight: "bold")[Please pay #doc.total by #doc.due_date.]
    facts(
      ("Payee", if seller.iban != "" { words(seller.name) } else { "" }),
      ("IBAN", seller.iban),
      ("BIC", seller.bic),
      ("Reference", words(doc.number)),
    )
  })
}

// Last and on its own: typst reuses the layout of one document for the next only under rules that are the same in both.
#{
  set document(title: doc.title, author: seller.name, date: datetime(..doc.date_parts))
  [#metadata(doc.title) <title>]
}

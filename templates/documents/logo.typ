// Each logo that is uploaded is printed with this, on trial.
#set document(date: datetime(year: 2000, month: 1, day: 1))
#set text(font: "Noto Sans")
#image(bytes(json(bytes(sys.inputs.logo))), width: 60mm, height: 18mm, fit: "contain")

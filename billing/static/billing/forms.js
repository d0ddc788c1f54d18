"use strict";
{
  const $ = django.jQuery;
  // A new line most often runs on the same terms as the one before it.
  const CARRIED = ["start_date", "end_date", "effective_date", "billing_term", "tax_codes"];

  function enhance(root) {
    // What was typed is offered after the names that match it.
    const insertTag = (choices, typed) => choices.push(typed);
    $(root).find("select.bl-pick").select2({ theme: "admin-autocomplete", width: "100%", insertTag });
  }

  function carry(from, to) {
    for (const name of CARRIED) {
      const source = from.querySelector(`[name$="-${name}"]`);
      const target = to.querySelector(`[name$="-${name}"]`);
      if (!source) continue;
      if (source.options) target.replaceChildren(...[...source.options].map((each) => new Option(each.text, each.value)));
      $(target).val($(source).val());
    }
  }

  function addLine(group) {
    const total = group.querySelector("[name$='-TOTAL_FORMS']");
    const template = group.querySelector(".bl-new-line");
    const last = [...group.querySelectorAll(".bl-line-form")].pop();
    template.insertAdjacentHTML("beforebegin", template.innerHTML.replaceAll("__prefix__", total.value++));
    const line = template.previousElementSibling;
    if (last?.querySelector("[name$='-product']")) carry(last, line);
    enhance(line);
    line.dispatchEvent(new CustomEvent("formset:added", { bubbles: true, detail: { formsetName: group.dataset.prefix } }));
    line.querySelector(".bl-field :is(.select2-selection, select:not([aria-hidden]), input)").focus();
  }

  $(() => enhance(document));
  $(document).on("click", ".bl-add-line", (event) => addLine(event.target.closest(".bl-line-forms")));
  $(document).on("select2:open", () => document.querySelector(".select2-dropdown .select2-search__field")?.focus());
}
